#pragma once

#include "session/store.hpp"

/// Copying or replacing all of a session's files.
namespace hutch::session {

/// An error if the workspace is a directory of the caller's, which hutch never copies or replaces.
Result<> check_holds_workspace(const Store& store);

/// Moves the files to a volume of another kind. The sandbox must be stopped.
Result<> change_volume(Store& store, const Limits& limits);

}  // namespace hutch::session
