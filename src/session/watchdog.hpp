#pragma once

#include "base/sys/clock.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// Holds `limits.disk` where nothing else can, by measuring the files while a command runs.
class Watchdog {
 public:
  /// It does nothing unless the policy has chosen it.
  Watchdog(Store& store, const Limits& limits);

  [[nodiscard]] sys::Instant deadline() const { return next_; }

  /// Whether the session is over its cap and has grown. One that is over can still delete files.
  /// Unless it has to be `current`, a recent measurement for another command will do.
  bool finds_excess(bool current);

 private:
  Result<tree::Space> look(bool current);
  [[nodiscard]] Result<tree::Space> measure() const;

  Store& store_;
  tree::Space at_start_;
  sys::Instant next_ = sys::kNever;
};

}  // namespace hutch::session
