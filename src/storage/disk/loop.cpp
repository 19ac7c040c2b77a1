#include "storage/disk/loop.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include "base/sys/child.hpp"
#include "base/sys/lock.hpp"
#include "base/sys/mount.hpp"
#include "base/sys/text.hpp"
#include "storage/disk/reservation.hpp"
#include "storage/disk/volume.hpp"

namespace hutch::disk {
namespace {

constexpr const char* kControl = "/dev/loop-control";
constexpr const char* kLastDevice = "volume.device";

Result<sys::Fd> open_numbered(int number) {
  return sys::Fd::open("/dev/loop" + std::to_string(number), O_RDWR);
}

bool is_backed_by(const sys::Fd& device, const struct stat& image) {
  loop_info64 info{};
  return ioctl(device.get(), LOOP_GET_STATUS64, &info) == 0 && info.lo_inode == image.st_ino &&
         info.lo_device == image.st_dev;
}

/// Finds the image's device, or attaches one. Two devices on one image would be two filesystems
/// writing over each other, so the caller holds a lock on `record`.
Result<sys::Fd> open_loop_device(const sys::Dir& dir, const sys::Fd& record, const sys::Fd& image) {
  if (const auto last = sys::to_integer<int>(TRY(sys::read_all(record.get(), kLastDevice)))) {
    Result<sys::Fd> device = open_numbered(*last);
    if (device && is_backed_by(*device, TRY(image.status()))) return device;
  }
  const sys::Fd control = TRY(sys::Fd::open(kControl, O_RDWR));
  constexpr int kAttempts = 1000;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const int number = ioctl(control.get(), LOOP_CTL_GET_FREE);
    TRY(sys::check(number, "find a free loop device"));
    Result<sys::Fd> device = open_numbered(number);
    if (!device && device.error().system_error == ENXIO) continue;
    if (!device) return device;
    std::string text = std::to_string(number);
    text.resize(12, ' ');
    TRY(sys::check(pwrite(record.get(), text.data(), text.size(), 0), "write",
                   dir.path_of(kLastDevice)));
    loop_config config{.fd = static_cast<std::uint32_t>(image.get())};
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR;
    if (ioctl(device->get(), LOOP_CONFIGURE, &config) == 0) return device;
    if (errno != EBUSY) break;
  }
  return sys::fail_errno("attach a loop device to", dir.path_of(kImage));
}

/// The options count only if the filesystem is not mounted already.
Result<sys::Fd> mount_device(const sys::Fd& device, const std::string& options = {}) {
  return sys::new_mount("ext4",
                        "noinit_itable,errors=remount-ro," + options +
                            ",source=" + TRY(sys::read_link(device.proc_path())),
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

/// A mounted filesystem holds its device exclusively.
bool is_unmounted(const sys::Fd& device) {
  return sys::Fd::open(device.proc_path(), O_RDONLY | O_EXCL).has_value();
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

}  // namespace

bool can_use_loop_devices() {
  return geteuid() == 0 && access(kControl, W_OK) == 0 && sys::find_tool("mkfs.ext4") &&
         sys::new_mount("tmpfs", "", 0);
}

Result<> make_image(const sys::Dir& dir, const std::string& name, std::uint64_t cap,
                    sys::Owner owner) {
  const std::uint64_t size = cap + cap / 8 + (40 << 20);
  const sys::Fd image = TRY(dir.open_file(name, O_WRONLY | O_CREAT | O_EXCL));
  TRY(sys::check(ftruncate(image.get(), static_cast<off_t>(size)), "create", dir.path_of(name)));
  const std::string journal_mib = std::to_string(std::clamp<std::uint64_t>(cap >> 26, 4, 128));
  TRY(sys::run_tool(
      {"mkfs.ext4", "-q", "-F", "-b", "4096", "-I", "256", "-m", "0", "-N",
       std::to_string(inodes_for(cap)), "-J", "size=" + journal_mib, "-O", "^resize_inode", "-E",
       "lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=" + std::to_string(owner.uid) +
           ":" + std::to_string(owner.gid),
       TRY(sys::read_link(image.proc_path()))}));
  return {};
}

Result<MountedImage> MountedImage::open(const sys::Dir& dir, const std::string& path, Use use) {
  // This outlives the lock, so that it can release the space if the mount fails.
  MountedImage opened;
  const sys::Fd record = TRY(dir.open_file(kLastDevice, O_RDWR | O_CREAT));
  const sys::FileLock lock = TRY(sys::FileLock::take(record, LOCK_EX, dir.path()));
  const sys::Fd image = TRY(dir.open_file(kImage, O_RDWR));
  opened.device_ = TRY(open_loop_device(dir, record, image));
  std::string options = "discard";
  if (use == Use::Working) {
    opened.dir_ = TRY(dir.open_dir("."));
    // A discard would punch a hole in the reservation.
    options = reserve(image) ? "nodiscard" : "discard,sync";
  }
  const sys::Dir mounted(TRY(mount_device(opened.device_, options)), path);
  opened.root_ = sys::Dir(TRY(mounted.open_file(".", O_RDONLY | O_DIRECTORY)), path);
  opened.mount_ = TRY(mounted.fd().duplicate());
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
  // Whoever holds the lock, or still has the filesystem mounted, releases the space in their turn.
  const sys::Fd record = TRY(dir_.open_file(kLastDevice, O_RDWR));
  const sys::FileLock lock = TRY(sys::FileLock::take(record, LOCK_EX | LOCK_NB, dir_.path()));
  if (!is_unmounted(device_)) return {};
  const sys::Fd image = TRY(dir_.open_file(kImage, O_RDWR));
  release_unwritten(image);
  return used ? trim_image(device_, image, used->bytes) : Result<>();
}

}  // namespace hutch::disk
