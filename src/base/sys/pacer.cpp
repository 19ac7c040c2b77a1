#include "base/sys/pacer.hpp"

#include <ctime>
#include <thread>
#include <utility>

namespace hutch::sys {

void Pacer::pace() {
  using namespace std::chrono_literals;
  // An idle helper saves up this much of its share, so that short bursts do not wait.
  constexpr auto kSaved = 1s;
  const std::uint32_t millicores = millicores_;
  if (millicores == 0) return;
  std::unique_lock lock(mutex_);
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  const std::chrono::nanoseconds total = time.tv_sec * 1s + time.tv_nsec * 1ns;
  const std::chrono::nanoseconds before = std::exchange(counted_, total);
  // What it used before it had a share is not counted.
  if (before == 0ns) return;
  paid_at_ =
      std::max<Instant>(paid_at_, Clock::now() - kSaved) + (total - before) * 1000 / millicores;
  const Instant until = paid_at_;
  lock.unlock();
  std::this_thread::sleep_until(until);
}

}  // namespace hutch::sys
