#pragma once

#include "hutch/session.hpp"

/// What a server has to know of a running sandbox, and to ask of it.
namespace hutch::session {

/// `commands` and `interpreters` are counted only in a kept session.
struct Activity {
  SessionStats stats;            ///< Without `disk`, which can be slow to measure.
  std::size_t commands = 0;      ///< In the foreground, from any process.
  std::size_t jobs = 0;          ///< Those that are still running.
  std::size_t interpreters = 0;  ///< Named ones.
  bool stays_up = false;         ///< Someone has called `Session::start`.
};

/// It neither starts the sandbox, wakes it nor keeps it up. It fails with `SessionBusy` if the
/// keeper has not answered in two seconds.
Result<Activity> activity_of(const Session& session);

/// Joins the sandbox if it is running, without waking it, so that `session` keeps it up. Says
/// whether it was running.
Result<bool> hold_if_running(Session& session);

/// Keeps a sandbox that is paused, or has jobs or named interpreters, up for this long after the
/// last `Session` on it has gone, even by a crash. A job that has ended counts, so that its result
/// can still be read. Zero undoes it. The setting goes with the sandbox, so it does nothing to a
/// stopped session. It wakes no paused one.
Result<> set_grace(Session& session, std::chrono::milliseconds grace);

}  // namespace hutch::session
