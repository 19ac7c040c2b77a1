#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/sys/error.hpp"
#include "hutch/policy.hpp"

namespace hutch::policy {

/// The directories that come read-only from `filesystem.root`.
inline constexpr std::array<std::string_view, 7> kSystemDirs{"/usr",   "/bin",   "/sbin",  "/lib",
                                                             "/lib32", "/lib64", "/libx32"};

bool in_system_dir(std::string_view path);

/// The refusal of a policy that would open the row `threat` of the threat table.
sys::Failure breaks(std::string_view threat, const std::string& what);

/// Refuses a host path that a sandbox must not be given. `source` and `home`, which is HUTCH_HOME,
/// have no symlinks in them.
Result<> check_source(const std::string& source, bool writable, const std::string& home);

/// The policy's mounts with their sources resolved, if this host lets each be mounted.
Result<std::vector<Mount>> resolve_mounts(const Policy& policy, const std::string& home);

}  // namespace hutch::policy
