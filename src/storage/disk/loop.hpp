#pragma once

#include "base/sys/dir.hpp"

/// An ext4 filesystem in a sparse file. It is never mounted on the host, and its loop device clears
/// itself, so a crash leaves nothing to undo. All of this takes root.
namespace hutch::disk {

inline constexpr const char* kImage = "volume.img";

bool can_use_loop_devices();

/// With room for `cap` bytes of files.
Result<> make_image(const sys::Dir& dir, const std::string& name, std::uint64_t cap,
                    sys::Owner owner = {});

/// The device of the `kImage` in `dir`. Every process that asks at one time gets the same one.
Result<sys::Fd> open_loop_device(const sys::Dir& dir);

Result<sys::Fd> mount_device(const sys::Fd& device);

}  // namespace hutch::disk
