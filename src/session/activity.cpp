#include "session/activity.hpp"

#include "session/visit.hpp"

namespace hutch {
namespace session {
namespace {

/// A keeper answers within a millisecond, unless it is stuck or still starting its sandbox.
constexpr std::chrono::seconds kGlance{2};

bool is_from_old_keeper(const Error& error) {
  return error.message == wire::too_old().value().message;
}

Result<Activity> describe_sandbox(const Session& session, std::chrono::milliseconds patience) {
  Activity activity{.stats = {.id = session.id()}};
  const auto answer = visit_keeper(Session::State::of(session), Describe{}, patience);
  if (!answer && is_from_old_keeper(answer.error())) {
    activity.stats.state = SessionState::Running;
    return activity;
  }
  const std::optional<Description> found = TRY(answer);
  if (!found) return activity;
  activity.stats.state = found->paused ? SessionState::Paused : SessionState::Running;
  activity.stats.memory = found->memory;
  activity.stats.cpu = std::chrono::duration_cast<std::chrono::milliseconds>(found->cpu);
  activity.stats.processes = found->processes;
  activity.commands = found->commands;
  activity.jobs = found->jobs;
  activity.interpreters = found->interpreters;
  activity.stays_up = found->stays_up;
  return activity;
}

}  // namespace

Result<Activity> activity_of(const Session& session) { return describe_sandbox(session, kGlance); }

Result<bool> hold_if_running(Session& session) {
  Session::State& state = Session::State::of(session);
  // Joining would restart a keeper that is too old to be used, and wait long for a stuck one.
  const auto answer = visit_keeper(state, Describe{}, kKeeperPatience);
  if (!answer && is_from_old_keeper(answer.error())) return false;
  return TRY(answer).has_value() && TRY(state.link_if_running()) != nullptr;
}

Result<> set_grace(Session& session, std::chrono::milliseconds grace) {
  if (grace.count() < 0) return sys::fail(ErrorCode::InvalidArgument, "the grace is negative");
  Session::State& state = Session::State::of(session);
  // A temporary session's sandbox cannot outlive its process.
  if (state.store().is_kept()) TRY(visit_keeper(state, SetGrace{grace}, kKeeperPatience));
  return {};
}

}  // namespace session

Result<SessionStats> Session::stats() const {
  SessionStats stats = TRY(session::describe_sandbox(*this, session::kKeeperPatience)).stats;
  stats.disk = TRY(disk_use()).bytes;
  return stats;
}

}  // namespace hutch
