#include "storage/archive/output.hpp"

#include <poll.h>

#include <climits>

namespace hutch::archive {

Output::Output(int fd, const tree::Bounds& bounds) : fd_(fd), bounds_(bounds) {
  struct stat status {};
  can_stall_ = fstat(fd, &status) == 0 && !S_ISREG(status.st_mode);
}

Result<> Output::write(std::string_view bytes) const {
  constexpr int kMillisecondsBetweenChecks = 100;
  if (!can_stall_) return sys::write_all(fd_, bytes, "the archive");
  while (!bytes.empty()) {
    pollfd writable{fd_, POLLOUT, 0};
    const int ready = sys::retry([&] { return poll(&writable, 1, kMillisecondsBetweenChecks); });
    TRY(sys::check(ready, "write", "the archive"));
    if (ready == 0) {
      TRY(bounds_.check());
      continue;
    }
    // The descriptor is the caller's, so it cannot be made non-blocking. A pipe that is ready takes
    // this much without waiting.
    const std::size_t size = std::min<std::size_t>(bytes.size(), PIPE_BUF);
    const ssize_t written = ::write(fd_, bytes.data(), size);
    if (written < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    TRY(sys::check(written, "write", "the archive"));
    bytes.remove_prefix(written);
  }
  return {};
}

}  // namespace hutch::archive
