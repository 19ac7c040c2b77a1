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

  /// Starts again from what the files take now, and says whether that is within the cap.
  bool start_again();

 private:
  [[nodiscard]] bool exceeds(const Result<tree::Space>& space, tree::Space excused) const;
  Result<tree::Space> look(bool current);
  [[nodiscard]] Result<tree::Space> measure() const;

  Store& store_;
  tree::Space at_start_;
  sys::Instant next_ = sys::kNever;
};

/// Holds the same limit for the whole life of a sandbox whose code may ignore a command's end. It
/// leaves the first excess to the commands' own watchdogs, which spare the rest of the sandbox.
class StandingWatchdog {
 public:
  StandingWatchdog(Store& store, const Limits& limits) : watchdog_(store, limits) {}

  [[nodiscard]] sys::Instant deadline() const;

  /// Whether the files have grown past the cap for a second time, without coming back under it.
  bool finds_defiance();

 private:
  enum class State : std::uint8_t { Within, Excusing, Over };

  Watchdog watchdog_;
  State state_ = State::Within;
  sys::Instant looked_;
};

}  // namespace hutch::session
