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

/// Whether a start should call `abandoned`. Among many entries only a few starts do, chosen at
/// random, so that a start's average cost does not grow with the number of sandboxes.
bool is_sweep_due(const Dir& parent);

}  // namespace hutch::sys
