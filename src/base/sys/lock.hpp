#pragma once

#include <sys/file.h>

#include "base/sys/timed_lock.hpp"

namespace hutch::sys {

/// flock(2) until the end of the scope. The lock belongs to the open file description, so each
/// holder opens the file for itself.
class FileLock {
 public:
  static Result<FileLock> take(const Fd& file, int operation, std::string_view name) {
    TRY(check(retry([&] { return flock(file.get(), operation); }), "lock", name));
    return FileLock(file.get());
  }

  /// Gives `SessionBusy` if another process keeps it for two minutes.
  static Result<FileLock> take_in_time(const Fd& file, int operation, std::string_view name) {
    TRY(lock_in_time(file, operation, name, [] { return Result<>(); }));
    return FileLock(file.get());
  }

  FileLock(FileLock&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileLock& operator=(FileLock&&) = delete;

  // Closing would not do: a child that another thread forked meanwhile shares the description.
  ~FileLock() {
    if (fd_ >= 0) flock(fd_, LOCK_UN);
  }

 private:
  explicit FileLock(int fd) : fd_(fd) {}

  int fd_;
};

}  // namespace hutch::sys
