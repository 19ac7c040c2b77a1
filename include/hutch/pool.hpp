#pragma once

#include "hutch/session.hpp"

namespace hutch {

struct PoolStats {
  std::size_t size = 0;
  std::size_t ready = 0;       ///< Sandboxes that are waiting now.
  std::uint64_t hits = 0;      ///< Sessions that got a sandbox that was ready.
  std::uint64_t misses = 0;    ///< Sessions that found none ready.
  std::uint64_t failures = 0;  ///< Starts in the background that failed.
};

/// Keeps fresh sandboxes running, so that a new temporary session need not wait for one. Each is
/// used once, and is replaced in the background. Copies share one pool, which closes when the last
/// has gone. It is thread-safe.
class Pool {
 public:
  /// Starts all `size` sandboxes, or gives the error of the first that fails.
  static Result<Pool> create(const Host& host, const Policy& policy = {}, std::size_t size = 8);

  /// A new temporary session whose sandbox is up. If none is ready, and always in a forked child,
  /// it starts one now.
  Result<Session> session();

  /// In a forked child, all but `size` are 0.
  [[nodiscard]] PoolStats stats() const;

  /// Stops the sandboxes that are waiting. Sessions that it has given out keep working. In a forked
  /// child, the parent's pool stays open.
  void close();

 private:
  struct State;

  explicit Pool(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace hutch
