#include "storage/disk/mounted_image.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "base/sys/mount.hpp"
#include "storage/disk/loop.hpp"
#include "storage/disk/reservation.hpp"
#include "storage/disk/volume.hpp"

namespace hutch::disk {
namespace {

constexpr std::chrono::seconds kWaitToMount{60};
constexpr std::chrono::seconds kWaitToRelease{1};

/// A discard would punch a hole in the reservation.
constexpr const char* kReservedOptions = "nodiscard";

/// Without dioread_lock, a rename could reach the journal before its file's data had failed.
constexpr const char* kSparseOptions = "discard,dioread_lock";

/// The options count only if the filesystem is not mounted already. After a write has failed, it
/// stores nothing more, so it is left as it would be by a power cut.
Result<sys::Fd> mount_device(const sys::Fd& device, const std::string& options = kSparseOptions) {
  return sys::new_mount("ext4",
                        "noinit_itable,errors=remount-ro,data_err=abort," + options +
                            ",source=" + TRY(sys::read_link(device.proc_path())),
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

/// Gives the host back the blocks of deleted files, unless there are too few to be worth a mount.
Result<> trim_image(const sys::Fd& device, const sys::Fd& image, std::uint64_t used) {
  constexpr std::uint64_t kWorthwhile = 16 << 20;
  if (static_cast<std::uint64_t>(TRY(image.status()).st_blocks) * 512 < used + kWorthwhile)
    return {};
  const sys::Dir mounted(TRY(mount_device(device)), kImage);
  const sys::Dir root = TRY(mounted.open_dir("."));
  fstrim_range all{.len = UINT64_MAX};
  return sys::check(ioctl(root.fd().get(), FITRIM, &all), "trim", kImage);
}

Result<struct stat> image_status(const sys::Dir& parent, const std::string& name) {
  return parent.status(name + "/" + kImage);
}

Result<> release_unless_mounted(const sys::Dir& dir) {
  {
    const LockedImage locked = TRY(LockedImage::open(dir, kWaitToRelease));
    if (is_mounted(TRY(locked.device()))) return {};
  }
  TRY(MountedImage::open(dir, dir.path(), true));
  return {};
}

}  // namespace

Result<MountedImage> MountedImage::open(const sys::Dir& dir, const std::string& path,
                                        bool reserves) {
  // This outlives the lock, so that it can release the space if the mount fails.
  MountedImage opened;
  const LockedImage locked = TRY(LockedImage::open(dir, kWaitToMount));
  opened.device_ = TRY(locked.device());
  if (reserves) opened.dir_ = TRY(dir.open_dir("."));
  const bool is_reserved = reserves && !is_mounted(opened.device_) && reserve(locked.image());
  opened.mount_ =
      TRY(mount_device(opened.device_, is_reserved ? kReservedOptions : kSparseOptions));
  const sys::Dir mounted(TRY(opened.mount_.duplicate()), path);
  opened.root_ = sys::Dir(TRY(mounted.open_file(".", O_RDONLY | O_DIRECTORY)), path);
  return opened;
}

MountedImage::~MountedImage() {
  if (dir_) (void)release_space();
}

Result<sys::Fd> MountedImage::mount_again() const { return mount_device(device_); }

Result<> MountedImage::release_space() {
  const Result<tree::Space> used = used_on(root_);
  root_ = {};
  mount_.close();
  const LockedImage locked = TRY(LockedImage::open(dir_, kWaitToRelease));
  if (is_mounted(device_)) return {};
  release_unwritten(locked.image());
  return used ? trim_image(device_, locked.image(), used->bytes) : Result<>();
}

Result<> confirm_writes(const sys::Dir& parent, const std::string& name) {
  const Result<struct stat> image = image_status(parent, name);
  if (!image || is_allocated(*image)) return {};
  const sys::Dir dir = TRY(parent.open_dir(name));
  const Result<MountedImage> mounted = MountedImage::open(dir, dir.path(), false);
  // Some kernels make a filesystem read-only when a write fails, and refuse to mount it writable.
  if (!mounted && mounted.error().system_error != EBUSY) return sys::Failure(mounted.error());
  struct statvfs statistics {};
  if (mounted && syncfs(mounted->root().fd().get()) == 0 &&
      fstatvfs(mounted->root().fd().get(), &statistics) == 0 &&
      (statistics.f_flag & ST_RDONLY) == 0) {
    return {};
  }
  return sys::fail(
      ErrorCode::NoSpace,
      "the session's latest writes were lost, as the host's disk is full or failing",
      "Free some space for " + parent.path() + ", and stop the session to use it again.");
}

void release_if_idle(const sys::Dir& parent, const std::string& name) {
  const Result<struct stat> image = image_status(parent, name);
  if (image && is_allocated(*image)) (void)parent.open_dir(name).and_then(release_unless_mounted);
}

}  // namespace hutch::disk
