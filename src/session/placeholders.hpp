#pragma once

#include "base/sys/dir.hpp"

/// A mount needs something to be mounted on. Where the caller's own workspace has nothing, hutch
/// puts a placeholder there for as long as a sandbox needs it: an empty directory, or a tiny file.
///
/// Several sandboxes may work in one directory. Each holds a shared lock on the placeholder, and
/// the last to leave removes it. It is known by its modification time.
namespace hutch::session {

bool is_placeholder(const struct stat& status);

/// Makes the placeholder if need be, and locks it. With no `content` it is a directory. `path` is
/// absolute, and no symlink in it is followed.
Result<sys::Fd> hold_placeholder(const std::string& path, std::string_view content);

/// Removes `path` if it is a placeholder that nobody holds.
void remove_placeholder(const std::string& path);

}  // namespace hutch::session
