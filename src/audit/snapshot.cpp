#include "audit/snapshot.hpp"

#include <fcntl.h>

#include "base/sys/timed_lock.hpp"

namespace hutch::audit {
namespace {

Result<std::optional<Head>> read_head(const sys::Dir& dir, const std::string& name) {
  const File file = TRY(File::open(dir, name));
  if (!file.fd) return std::nullopt;
  return Head::read(file.fd, file.path);
}

/// The number of the first record that starts at or after `offset`.
Result<std::optional<std::uint64_t>> sequence_at(const File& file, std::uint64_t offset) {
  Lines lines(file.fd.get(), file.path, offset);
  while (const std::optional<Line> line = TRY(lines.next(file.size))) {
    if (const std::optional<Sealed> record = Sealed::from(line->text)) return record->link.sequence;
  }
  return std::nullopt;
}

}  // namespace

Result<File> File::open(const sys::Dir& dir, const std::string& name) {
  File file{.name = name, .path = dir.path_of(name)};
  Result<sys::Fd> fd = dir.open_file(name, O_RDONLY | O_NONBLOCK);
  if (!fd && fd.error().system_error == ENOENT) return file;
  file.fd = TRY(std::move(fd));
  file.size = static_cast<std::uint64_t>(TRY(file.fd.status()).st_size);
  return file;
}

Result<std::uint64_t> File::offset_before(std::uint64_t sequence) const {
  constexpr std::uint64_t kNearEnough = 8 << 10;
  std::uint64_t low = 0;
  std::uint64_t high = sequence > 1 ? size : 0;
  while (high - low > kNearEnough) {
    const std::uint64_t middle = low + (high - low) / 2;
    const std::optional<std::uint64_t> found = TRY(sequence_at(*this, middle));
    (found && *found < sequence ? low : high) = middle;
  }
  return low;
}

Result<Snapshot> Snapshot::take(const sys::Dir& session_dir) {
  Snapshot snapshot{.main = TRY(File::open(session_dir, kLogFile))};
  if (!snapshot.main.fd) return snapshot;
  const sys::FileLock lock = TRY(lock_log(snapshot.main.fd, LOCK_SH, snapshot.main.path));
  snapshot.main.size = static_cast<std::uint64_t>(TRY(snapshot.main.fd.status()).st_size);
  snapshot.head = TRY(read_head(session_dir, kHeadFile));
  for (const Share& share : kShares) {
    OverflowFiles files{.share = &share};
    files.old = TRY(File::open(session_dir, share.old_file()));
    files.current = TRY(File::open(session_dir, share.current_file()));
    files.head = TRY(read_head(session_dir, share.head_file()));
    snapshot.overflows.push_back(std::move(files));
  }
  return snapshot;
}

Result<sys::FileLock> lock_log(const sys::Fd& main, int operation, const std::string& path) {
  TRY(sys::lock_in_time(main, operation, path, [&]() -> Result<> {
    if (TRY(main.status()).st_nlink > 0) return {};
    return sys::fail(ErrorCode::SessionNotFound, "the session has been deleted");
  }));
  // The lock is held already. This gives it an owner that releases it.
  return sys::FileLock::take(main, operation | LOCK_NB, path);
}

}  // namespace hutch::audit
