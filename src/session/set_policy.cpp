// Replacing a session's policy.

#include "session/state.hpp"

namespace hutch {

Result<> Session::set_policy(const Policy&) {
  return sys::fail(ErrorCode::InvalidArgument, "SEAM: not written yet");
}

}  // namespace hutch
