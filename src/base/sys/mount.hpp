#pragma once

#include <sys/mount.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/sys/fd.hpp"

#ifndef MOUNT_ATTR_RDONLY
#include <linux/mount.h>
#endif

/// Mounts by descriptor. One that is never attached vanishes with its last descriptor.
namespace hutch::sys {

/// A new filesystem. `options` are as for mount(8); `attributes` are `MOUNT_ATTR_` flags.
Result<Fd> new_mount(const char* type, std::string_view options, std::uint64_t attributes);

/// A path that hutch has resolved, so a symlink in it means that someone has swapped a part since.
Result<Fd> open_host_path(const std::string& path);

/// A new overlay of `directories`: the upper one, the work one, and the layers from the highest
/// down. It is mounted for a moment, so the caller needs a private mount namespace.
Result<Fd> new_overlay(std::span<const Fd> directories, const std::string& options);

/// A copy of the mounts at and under `place`.
Result<Fd> clone_mount(const Fd& place, std::string_view name);

/// Adds flags to a mount and all under it, and cuts it off from the host's later mounts. Unlike a
/// remount it cannot drop a flag that is locked. With `beneath`, it is the mount at that path.
Result<> restrict_mount(const Fd& mount, std::uint64_t attributes, std::string_view name,
                        const char* beneath = "");

/// Makes owners on disk appear as `user_namespace` maps them.
Result<> map_mount_ids(const Fd& mount, const Fd& user_namespace, std::string_view name);

Result<> make_read_only(const Fd& mount, std::string_view name);
Result<> attach_mount(const Fd& mount, const Fd& place, std::string_view name);

}  // namespace hutch::sys
