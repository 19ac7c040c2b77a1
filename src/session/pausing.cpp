// Pausing and resuming a session.

#include "session/state.hpp"

namespace hutch {

Result<> Session::pause() { return sys::fail(ErrorCode::InvalidArgument, "SEAM: not written yet"); }
Result<> Session::resume() {
  return sys::fail(ErrorCode::InvalidArgument, "SEAM: not written yet");
}

}  // namespace hutch
