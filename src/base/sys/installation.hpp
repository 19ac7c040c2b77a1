#pragma once

#include <string>
#include <vector>

/// Where this copy of hutch is installed.
namespace hutch::sys {

/// The directory of hutch-init and the other programs: HUTCH_HELPERS, or the one that came with
/// this program or Python package.
std::string helpers_directory();

/// The shell command that runs `hutch setup` as root for this copy, in backquotes for a hint. It
/// has the program's full path, because sudo does not search the caller's PATH.
std::string setup_command(const std::vector<std::string>& arguments = {});

}  // namespace hutch::sys
