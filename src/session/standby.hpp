#pragma once

#include <condition_variable>
#include <list>

#include "hutch/pool.hpp"
#include "session/ready_sandbox.hpp"

namespace hutch::session {

/// The waiting sandboxes of a `Pool` or a server, and the thread that replaces them. It is
/// thread-safe, but only the process that made it may use or destroy it.
class Standby {
 public:
  using Starter = Result<ReadySandbox> (*)(const Host&, const Policy&);

  /// `report_failure` hears, on the pool's thread, why a replacement did not start.
  Standby(Host host, Policy policy, Starter start,
          std::function<void(const Error&)> report_failure = {})
      : host_(std::move(host)),
        policy_(std::move(policy)),
        start_(start),
        report_failure_(std::move(report_failure)) {}
  Standby(const Standby&) = delete;
  Standby& operator=(const Standby&) = delete;
  ~Standby() { close(); }

  /// Starts `size` sandboxes, and then the thread. Call it once, before any other method.
  Result<> fill(std::size_t size);

  /// Gives the oldest that is still fresh, and counts a hit. Or else it counts a miss.
  std::optional<ReadySandbox> take();

  [[nodiscard]] PoolStats stats() const;

  /// Returns when every waiting sandbox has gone.
  void close();

 private:
  void refill();

  /// Afterwards the first that waits is fit to use. The host's system is looked at only if the last
  /// look is at least `check_lifetime` old. The caller holds `mutex_`.
  void set_aside_stale(std::chrono::milliseconds check_lifetime);

  const Host host_;
  const Policy policy_;
  const Starter start_;
  const std::function<void(const Error&)> report_failure_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<ReadySandbox> waiting_;  ///< The oldest is first.
  std::list<ReadySandbox> stale_;    ///< The thread stops them, so that no caller waits for that.
  sys::Instant system_checked_;
  PoolStats stats_;
  bool closed_ = false;
  std::once_flag joined_;
  std::thread thread_;
};

}  // namespace hutch::session
