#include "storage/disk/reservation.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/tree/items.hpp"

namespace hutch::disk {
namespace {

/// A copy-on-write filesystem needs new blocks to overwrite old ones. On tmpfs a reservation would
/// take memory.
bool suits_reservations(const struct statfs& host) {
  return host.f_type == EXT4_SUPER_MAGIC || host.f_type == XFS_SUPER_MAGIC;
}

}  // namespace

bool reserve(const sys::Fd& image) {
  struct statfs host {};
  const Result<struct stat> status = image.status();
  if (!status || fstatfs(image.get(), &host) < 0 || !suits_reservations(host)) return false;
  const std::uint64_t missing = std::max<off_t>(0, status->st_size - status->st_blocks * 512);
  // Reservations must not be what fills the disk.
  constexpr std::uint64_t kMostKeptFree = 10ULL << 30;
  const std::uint64_t kept_free =
      std::max(missing, std::min<std::uint64_t>(host.f_blocks * host.f_bsize / 10, kMostKeptFree));
  if (missing > 0 && host.f_bavail * host.f_bsize < missing + kept_free) return false;
  if (sys::retry([&] { return fallocate(image.get(), 0, 0, status->st_size); }) == 0) return true;
  release_unwritten(image);
  return false;
}

bool is_allocated(const struct stat& image) { return image.st_blocks * 512 >= image.st_size; }

void release_unwritten(const sys::Fd& image) {
  const Result<struct stat> status = image.status();
  if (!status) return;
  // The kernel reports reserved blocks as holes until they are written, or read into its cache.
  std::vector<tree::Extent> written = tree::extents_of(image, status->st_size);
  written.push_back({status->st_size, 0});
  off_t at = 0;
  for (const tree::Extent& extent : written) {
    if (extent.start > at)
      fallocate(image.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, extent.start - at);
    at = extent.start + extent.size;
  }
}

}  // namespace hutch::disk
