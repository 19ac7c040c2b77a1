#pragma once

#include "base/tree/folder.hpp"

/// A folder as an ordinary tar, which is how it travels to and from clients.
namespace hutch::archive {

/// After an error, what has been written is not a whole tar.
Result<> write_tar(const tree::Folder& folder, const Sink& sink);

/// Refuses a member that is not inside the folder, and a tar that is cut short. Special files are
/// left out. `source` has to outlive the result, which can be used once.
tree::Folder read_tar(const Source& source);

}  // namespace hutch::archive
