// Making directories and renaming files.

#include "session/state.hpp"

namespace hutch {

Result<> Session::make_directory(const std::string&) {
  return sys::fail(ErrorCode::InvalidArgument, "SEAM: not written yet");
}
Result<> Session::rename_file(const std::string&, const std::string&) {
  return sys::fail(ErrorCode::InvalidArgument, "SEAM: not written yet");
}

}  // namespace hutch
