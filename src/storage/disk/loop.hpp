#pragma once

#include <chrono>

#include "base/sys/dir.hpp"
#include "base/sys/lock.hpp"

/// An ext4 filesystem in a sparse file. It is never mounted on the host, and its loop device clears
/// itself, so a crash leaves nothing to undo. All of this takes root.
namespace hutch::disk {

inline constexpr const char* kImage = "volume.img";

bool can_use_loop_devices();

/// Makes an image with room for `cap` bytes of files.
Result<> make_image(const sys::Dir& dir, const std::string& name, std::uint64_t cap,
                    sys::Owner owner = {});

/// The `kImage` in a directory, with the lock that is held to attach, mount or shrink it.
class LockedImage {
 public:
  /// Gives `SessionBusy` if another process holds the lock for longer than `patience`.
  static Result<LockedImage> open(const sys::Dir& dir, std::chrono::seconds patience);

  [[nodiscard]] const sys::Fd& image() const { return image_; }

  /// Finds the image's loop device, or attaches one. Two devices on one image would be two
  /// filesystems writing over each other.
  [[nodiscard]] Result<sys::Fd> device() const;

 private:
  LockedImage(const sys::Dir& dir, sys::Fd image, sys::Fd record, sys::FileLock lock)
      : dir_(dir), image_(std::move(image)), record_(std::move(record)), lock_(std::move(lock)) {}

  const sys::Dir& dir_;
  sys::Fd image_;
  sys::Fd record_;  ///< Holds the number of the device that was last attached.
  sys::FileLock lock_;
};

/// Ask only with the image locked, because a mount fails while this runs.
bool is_mounted(const sys::Fd& device);

}  // namespace hutch::disk
