// A session's labels.

#include "session/state.hpp"

namespace hutch {

Result<> Session::set_labels(const Labels&) {
  return sys::fail(ErrorCode::InvalidArgument, "SEAM: not written yet");
}

}  // namespace hutch
