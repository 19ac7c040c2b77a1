#pragma once

#include "base/sys/dir.hpp"

/// An ext4 filesystem in a sparse file. It is never mounted on the host, and its loop device clears
/// itself, so a crash leaves nothing to undo. All of this takes root.
namespace hutch::disk {

inline constexpr const char* kImage = "volume.img";

bool can_use_loop_devices();

/// Makes an image with room for `cap` bytes of files.
Result<> make_image(const sys::Dir& dir, const std::string& name, std::uint64_t cap,
                    sys::Owner owner = {});

/// This process's use of the filesystem in a volume's `kImage`. All processes that use an image at
/// one time share its device and its filesystem.
class MountedImage {
 public:
  enum class Use : std::uint8_t {
    /// The image is new, and the caller will check with syncfs that its writes were stored.
    Filling,
    /// A write that succeeds has to be kept, even if the host's disk fills. So the image's space is
    /// reserved until its last user has gone or, failing that, writes are synchronous.
    Working,
  };

  /// `path` is the name that `root()` is to have.
  static Result<MountedImage> open(const sys::Dir& dir, const std::string& path, Use use);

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

}  // namespace hutch::disk
