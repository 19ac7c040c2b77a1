#include "storage/disk/loop.hpp"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include <thread>

#include "base/sys/child.hpp"
#include "base/sys/clock.hpp"
#include "base/sys/mount.hpp"
#include "base/sys/text.hpp"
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
  const std::string path = TRY(sys::read_link(image.proc_path()));
  TRY(sys::run_tool(
      {"mkfs.ext4", "-q", "-F", "-b", "4096", "-I", "256", "-m", "0", "-N",
       std::to_string(inodes_for(cap)), "-J", "size=" + journal_mib, "-O", "^resize_inode", "-E",
       "lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=" + std::to_string(owner.uid) +
           ":" + std::to_string(owner.gid),
       path}));
  return {};
}

Result<LockedImage> LockedImage::open(const sys::Dir& dir, std::chrono::seconds patience) {
  sys::Fd image = TRY(dir.open_file(kImage, O_RDWR));
  sys::Fd record = TRY(dir.open_file(kLastDevice, O_RDWR | O_CREAT));
  const sys::Instant deadline = sys::Clock::now() + patience;
  while (sys::Clock::now() < deadline) {
    Result<sys::FileLock> lock = sys::FileLock::take(record, LOCK_EX | LOCK_NB, dir.path());
    if (lock) return LockedImage(dir, std::move(image), std::move(record), *std::move(lock));
    if (lock.error().system_error != EWOULDBLOCK) return sys::Failure(lock.error());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return sys::fail(ErrorCode::SessionBusy,
                   "another process holds " + dir.path_of(kImage) + " locked");
}

Result<sys::Fd> LockedImage::device() const {
  if (const auto last = sys::to_integer<int>(TRY(sys::read_all(record_.get(), kLastDevice)))) {
    Result<sys::Fd> device = open_numbered(*last);
    if (device && is_backed_by(*device, TRY(image_.status()))) return device;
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
    TRY(sys::check(pwrite(record_.get(), text.data(), text.size(), 0), "write",
                   dir_.path_of(kLastDevice)));
    loop_config config{.fd = static_cast<std::uint32_t>(image_.get())};
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR;
    if (ioctl(device->get(), LOOP_CONFIGURE, &config) == 0) return device;
    if (errno != EBUSY) break;
  }
  return sys::fail_errno("attach a loop device to", dir_.path_of(kImage));
}

// A mounted filesystem holds its device exclusively. Any other failure is safest taken for a mount.
bool is_mounted(const sys::Fd& device) {
  return !sys::Fd::open(device.proc_path(), O_RDONLY | O_EXCL);
}

}  // namespace hutch::disk
