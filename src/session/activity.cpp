#include "session/activity.hpp"

#include "session/state.hpp"

namespace hutch {

// SEAM: not written yet.
Result<SessionStats> Session::stats() const { return SessionStats{id()}; }
Result<session::Activity> session::activity_of(const Session&) { return Activity(); }
Result<bool> session::hold_if_running(Session&) { return false; }
Result<> session::set_grace(Session&, std::chrono::milliseconds) { return {}; }

}  // namespace hutch
