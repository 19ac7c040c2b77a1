#pragma once

#include "isolation/rootfs/packages.hpp"

namespace hutch::rootfs {

/// Finds the directories in /var/lib, /var/cache and /opt that installed programs need, which are
/// those that their symlinks lead into. `targets` are those of the symlinks in /etc.
Result<> find_shared_directories(const sys::Dir& system, const Packages& packages,
                                 std::vector<std::string> targets, Manifest& manifest);

/// Finds the files under /usr in which an administrator may have put a credential.
Result<> find_covered_files(const sys::Dir& system, const Packages& packages, Manifest& manifest);

}  // namespace hutch::rootfs
