#include "base/sys/timed_lock.hpp"

#include <sys/file.h>

#include <thread>

#include "base/sys/clock.hpp"

namespace hutch::sys {

// flock has no timeout, and a library cannot use a signal to interrupt it, so this polls.
Result<> lock_in_time(const Fd& file, int operation, std::string_view name,
                      const std::function<Result<>()>& check_wanted,
                      std::chrono::seconds patience) {
  constexpr std::chrono::microseconds kLongestPause{5000};
  const Instant start = Clock::now();
  while (flock(file.get(), operation | LOCK_NB) < 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) return fail_errno("lock", name);
    TRY(check_wanted());
    const std::chrono::microseconds waited = since(start);
    if (waited >= patience) {
      return fail(ErrorCode::SessionBusy,
                  "another operation has held " + std::string(name) + " for " +
                      std::to_string(patience.count()) + " seconds",
                  "Try again when it has finished.");
    }
    std::this_thread::sleep_for(
        std::min(waited / 8 + std::chrono::microseconds(20), kLongestPause));
  }
  return {};
}

}  // namespace hutch::sys
