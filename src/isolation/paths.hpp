#pragma once

#include "hutch/error.hpp"

/// Paths as commands see them.
namespace hutch::isolation {

inline constexpr const char* kWorkspace = "/workspace";
inline constexpr const char* kUploads = "/workspace/uploads";

/// The home directory, or a symlink to it if the policy names another account. A template stores
/// the home directory here too.
inline constexpr const char* kHome = "/home/agent";
inline constexpr const char* kVarTmp = "/var/tmp";

/// On an image, where the authorities that the sandbox trusts are.
inline constexpr const char* kImageTrustDir = "/.hutch/trust";

/// `path` made absolute. A relative one starts at `base`, and "~" is the home directory. Its ".."
/// parts are left for the kernel.
Result<std::string> inside_path(const std::string& path, const std::string& base = kWorkspace,
                                const std::string& home = kHome);

}  // namespace hutch::isolation
