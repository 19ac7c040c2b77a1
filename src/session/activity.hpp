#pragma once

#include "hutch/session.hpp"

/// What a server has to know of a running sandbox, and to ask of it.
namespace hutch::session {

struct Activity {
  SessionStats stats;            ///< Without `disk`, which can be slow to measure.
  std::size_t commands = 0;      ///< In the foreground, from any process.
  std::size_t jobs = 0;          ///< Those that are still running.
  std::size_t interpreters = 0;  ///< Named ones.
  bool stays_up = false;         ///< Someone has called `Session::start`.
};

/// It neither starts the sandbox, wakes it nor keeps it up.
Result<Activity> activity_of(const Session& session);

/// Joins the sandbox if it is running, without waking it, so that `session` keeps it up. Says
/// whether it was running.
Result<bool> hold_if_running(Session& session);

/// Keeps a sandbox that has jobs or interpreters up for this long after the last `Session` on it
/// has gone, even by a crash. Zero undoes it. It does nothing to a stopped session, and wakes no
/// paused one.
Result<> set_grace(Session& session, std::chrono::milliseconds grace);

}  // namespace hutch::session
