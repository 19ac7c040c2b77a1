#pragma once

#include "base/sys/dir.hpp"

namespace hutch::disk {

/// This process's use of the filesystem in a volume's image. All processes that use an image at one
/// time share its device and its filesystem.
class MountedImage {
 public:
  /// `dir` holds the image, and `path` is the name that `root()` is to have. With `reserves`, the
  /// image's space is reserved on the host if possible, until its last user has gone.
  static Result<MountedImage> open(const sys::Dir& dir, const std::string& path, bool reserves);

  MountedImage(MountedImage&&) noexcept = default;
  MountedImage& operator=(MountedImage&&) = delete;
  ~MountedImage();

  [[nodiscard]] const sys::Dir& root() const { return root_; }

  /// Another detached mount of the filesystem.
  [[nodiscard]] Result<sys::Fd> mount_again() const;

 private:
  MountedImage() = default;
  Result<> release_space();

  sys::Dir dir_;  ///< Open only if there may be space to release.
  sys::Fd device_;
  sys::Fd mount_;  ///< A detached mount lasts only as long as the descriptor that made it.
  sys::Dir root_;
};

// These take the volume `name` in `parent`. For one with no image, they cost one system call.

/// Call this before reporting that a command or a transfer has succeeded. If the volume's image is
/// not reserved, it waits until all writes are stored, and gives `NoSpace` if any have been lost.
Result<> confirm_writes(const sys::Dir& parent, const std::string& name);

/// Gives back the reserved space if nothing uses the volume. A descriptor of a file in a sandbox
/// can outlast every `MountedImage`, and a crash runs no destructor.
void release_if_idle(const sys::Dir& parent, const std::string& name);

}  // namespace hutch::disk
