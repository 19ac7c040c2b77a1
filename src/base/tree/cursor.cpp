#include "base/tree/cursor.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include <bit>

#include "base/sys/text.hpp"

namespace hutch::tree {
namespace {

constexpr std::size_t kOpenLevels = 32;

/// On a bind mount, the kernel takes time in proportion to the depth to look up "..". Below this
/// depth, a cursor gets back to a directory by coming down from an open one instead.
constexpr std::size_t kVeryDeep = 1024;

/// How far below the directory at `depth` the cursor goes before it closes that one. This leaves
/// the nearest levels open, and one more each time that the distance doubles.
std::size_t closing_distance(std::size_t depth) {
  return std::max(kOpenLevels, std::size_t{2} << std::countr_zero(depth));
}

Result<sys::Fd> pin(const sys::Dir& dir, const std::string& name, int flags,
                    bool into_mount = false) {
  return sys::Fd::adopt(
      sys::open_resolved(dir.fd().get(), name, O_PATH | flags, 0,
                         RESOLVE_NO_SYMLINKS | (into_mount ? 0 : RESOLVE_NO_XDEV)),
      "open", name);
}

/// Gives the owner `access` if it is lacking, and says what the mode was.
std::optional<mode_t> open_up(const sys::Fd& file, mode_t mode, int access) {
  const mode_t bits = static_cast<mode_t>(access) << 6;
  if ((mode & bits) == bits) return std::nullopt;
  const std::string path = file.proc_path();
  if (faccessat(AT_FDCWD, path.c_str(), access, AT_EACCESS) == 0) return std::nullopt;
  return chmod(path.c_str(), mode | bits) == 0 ? std::optional(mode) : std::nullopt;
}

}  // namespace

Cursor::~Cursor() {
  while (!levels_.empty() && ascend()) {
  }
}

Result<> Cursor::descend(const std::string& name, bool into_mount) {
  sys::Fd inner = TRY(pin(dir(), name, O_DIRECTORY, into_mount));
  const struct stat status = TRY(inner.status());
  const std::optional<mode_t> mode = open_up(inner, status.st_mode, access_);
  levels_.push_back({sys::Dir(std::move(inner), name), name, status.st_ino, mode, into_mount});
  for (std::size_t distance = kOpenLevels; distance < depth(); distance *= 2) {
    // The way back up out of a mount is through an open descriptor.
    if (closing_distance(depth() - distance) <= distance && !levels_[depth() - distance].is_mount)
      levels_[depth() - distance - 1].dir = {};
  }
  return {};
}

Result<> Cursor::reopen_from_above(std::size_t depth) {
  std::size_t at = depth;
  while (at > 0 && !levels_[at - 1].dir) --at;
  sys::Dir passing;
  for (const sys::Dir* parent = at == 0 ? &root_ : &levels_[at - 1].dir; at < depth; ++at) {
    Level& level = levels_[at];
    sys::Fd inner = TRY(pin(*parent, level.name, O_DIRECTORY));
    if (TRY(inner.status()).st_ino != level.inode)
      return sys::fail_errno("open", level.name, ENOENT);
    sys::Dir& place = depth - (at + 1) < closing_distance(at + 1) ? level.dir : passing;
    place = sys::Dir(std::move(inner), level.name);
    parent = &place;
  }
  return {};
}

Result<> Cursor::ascend() {
  Level* above = levels_.size() > 1 ? &levels_[levels_.size() - 2] : nullptr;
  // If an ancestor has been renamed, this fails and ".." may still lead back.
  if (above != nullptr && !above->dir && depth() > kVeryDeep) (void)reopen_from_above(depth() - 1);
  if (above != nullptr && !above->dir) {
    Result<sys::Fd> parent = pin(dir(), "..", O_DIRECTORY);
    if (!parent || TRY(parent->status()).st_ino != above->inode) {
      return sys::fail(ErrorCode::SessionBusy, "a directory was moved while it was being read",
                       "Try again when the session's commands have finished.");
    }
    above->dir = sys::Dir(*std::move(parent), "..");
  }
  if (const auto mode = levels_.back().mode_to_restore)
    chmod(dir().fd().proc_path().c_str(), *mode);
  levels_.pop_back();
  return {};
}

Result<sys::Fd> open_regular(const sys::Dir& dir, const std::string& name) {
  const sys::Fd pinned = TRY(pin(dir, name, 0));
  const mode_t mode = TRY(pinned.status()).st_mode;
  if (!S_ISREG(mode)) return sys::fail_errno("read", name, EINVAL);
  const std::optional<mode_t> before = open_up(pinned, mode, R_OK);
  // Without O_NONBLOCK, a command that holds a lease on the file could make this wait.
  Result<sys::Fd> file = sys::Fd::open(pinned.proc_path(), O_RDONLY | O_NONBLOCK);
  if (before) chmod(pinned.proc_path().c_str(), *before);
  if (!file) return sys::fail_errno("read", name, file.error().system_error);
  return file;
}

bool has_changed(const Error& error) {
  return sys::contains(std::array{ENOENT, ENOTDIR, ELOOP, EINVAL}, error.system_error);
}

}  // namespace hutch::tree
