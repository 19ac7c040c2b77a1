#pragma once

#include "isolation/rootfs/packages.hpp"
#include "isolation/rootfs/writer.hpp"

namespace hutch::rootfs {

/// An empty file or directory that a sandbox's /etc must have, for a policy's mount to go on.
struct MountPoint {
  std::string path;
  bool is_directory = false;
};

/// Makes a sandbox's /etc. It gets the files that name the sandbox's own user and host,
/// and those of the system's settings that can hold no secret. Returns where the symlinks that the
/// system itself keeps there lead.
Result<std::vector<std::string>> copy_settings(const sys::Dir& system, const Packages& packages,
                                               const std::vector<MountPoint>& mount_points,
                                               Writer& writer, Manifest& manifest);

}  // namespace hutch::rootfs
