// Pausing and resuming a session.

#include "session/visit.hpp"

namespace hutch {

// A stopped session uses no CPU either, and also starts when it is used. So it stays as it is.
Result<> Session::pause() {
  TRY(session::visit_keeper(*state_, session::SetPaused{true}));
  return {};
}

Result<> Session::resume() {
  TRY(session::visit_keeper(*state_, session::SetPaused{false}));
  return {};
}

}  // namespace hutch
