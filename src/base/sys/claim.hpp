#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/sys/dir.hpp"

/// Directories that belong to a running process, so that a later one can clear up after a crash.
namespace hutch::sys {

/// "PREFIX-PID-RANDOM".
Result<std::string> claimed_name(std::string_view prefix);

/// Opens `name` and locks it. While that stays open, it is not abandoned even to a process in
/// another PID namespace.
Result<Fd> hold_claim(const Dir& parent, const std::string& name);

/// The claimed names in `parent` whose processes have gone.
std::vector<std::string> abandoned(const Dir& parent, std::string_view prefix);

}  // namespace hutch::sys
