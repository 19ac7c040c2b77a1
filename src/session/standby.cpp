#include "session/standby.hpp"

#include <sys/resource.h>

#include "base/sys/relay.hpp"

namespace hutch::session {
namespace {

/// A start would compete for cores and kernel locks with the first command of the session that was
/// just taken. Only the first start of a series waits, so a burst is not held up for longer.
constexpr std::chrono::milliseconds kHeadStart{5};

/// A look at the host's system takes a third as long as a command, so the thread does it ahead of
/// time. No sandbox is handed out on the strength of a look that is older than this.
constexpr std::chrono::milliseconds kSystemCheckLifetime{1000};

// The pause after a failed start doubles from the first of these to the second.
constexpr std::chrono::milliseconds kShortestPause{100};
constexpr std::chrono::milliseconds kLongestPause{10'000};

/// A pool leaves at least half of the process's descriptors to its sessions and to the program.
Result<> check_pool_size(const Policy& policy, std::size_t size) {
  if (size == 0) return sys::fail(ErrorCode::InvalidArgument, "a pool's size must be at least 1");
  const std::size_t each = 8 + (policy.network.empty() ? 0 : 5) + (policy.limits.disk ? 5 : 0);
  rlimit files{};
  TRY(sys::check(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files"));
  const std::size_t most = files.rlim_cur / 2 / each;
  if (size <= most) return {};
  return sys::fail(ErrorCode::InvalidArgument,
                   "a pool's size can be at most " + std::to_string(most) + " with a limit of " +
                       std::to_string(files.rlim_cur) + " open files",
                   "Make the pool smaller, or raise the limit with `ulimit -n`.");
}

}  // namespace

Result<> Standby::fill(std::size_t size) {
  TRY(check_pool_size(policy_, size));
  stats_.size = size;
  while (waiting_.size() < size) waiting_.push_back(TRY(start_(host_, policy_)));
  thread_ = std::thread([this] {
    sys::block_signals();
    refill();
  });
  return {};
}

// If the oldest has seen no change to the system, neither have the others.
void Standby::set_aside_stale(std::chrono::milliseconds check_lifetime) {
  const sys::Instant now = sys::Clock::now();
  const bool checks_system = now >= system_checked_ + check_lifetime;
  const auto is_fresh = [&](const ReadySandbox& ready) {
    return ready.is_alive() && ready.view().has_current_grants() &&
           (!checks_system || ready.view().has_current_system());
  };
  stale_.splice(stale_.end(), waiting_, waiting_.begin(), std::ranges::find_if(waiting_, is_fresh));
  if (checks_system && !waiting_.empty()) system_checked_ = now;
}

std::optional<ReadySandbox> Standby::take() {
  std::optional<ReadySandbox> found;
  {
    const std::scoped_lock lock(mutex_);
    set_aside_stale(kSystemCheckLifetime);
    if (!waiting_.empty()) {
      found.emplace(std::move(waiting_.front()));
      waiting_.pop_front();
    }
    ++(found ? stats_.hits : stats_.misses);
  }
  changed_.notify_one();
  return found;
}

PoolStats Standby::stats() const {
  const std::scoped_lock lock(mutex_);
  PoolStats stats = stats_;
  stats.ready = waiting_.size();
  return stats;
}

void Standby::close() {
  std::call_once(joined_, [&] {
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    changed_.notify_one();
    if (thread_.joinable()) thread_.join();
    lock.lock();
    const std::array ending{std::exchange(waiting_, {}), std::exchange(stale_, {})};
    lock.unlock();
  });
}

void Standby::refill() {
  std::chrono::milliseconds pause{0};
  std::unique_lock lock(mutex_);
  const auto rest = [&](std::chrono::milliseconds time) {
    changed_.wait_for(lock, time, [&] { return closed_; });
  };
  const auto has_work = [&] { return closed_ || waiting_.size() < stats_.size; };
  while (true) {
    if (!has_work()) {
      while (!changed_.wait_until(lock, system_checked_ + kSystemCheckLifetime / 2, has_work))
        set_aside_stale({});
      rest(kHeadStart);
    }
    if (closed_) return;
    std::list<ReadySandbox> stale = std::exchange(stale_, {});
    lock.unlock();
    stale.clear();
    Result<ReadySandbox> started = start_(host_, policy_);
    if (!started && report_failure_) report_failure_(started.error());
    lock.lock();
    if (started) {
      waiting_.push_back(*std::move(started));
      pause = {};
    } else {
      ++stats_.failures;
      pause = std::clamp(2 * pause, kShortestPause, kLongestPause);
      rest(pause);
    }
  }
}

}  // namespace hutch::session
