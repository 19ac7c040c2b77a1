#pragma once

#include <functional>

#include "base/tree/walk.hpp"

namespace hutch::rootfs {

/// Whether an error says only that a file of the system is absent or private.
bool is_unreachable(const Error& error);

/// Whether every user may read a file, or list and enter a directory.
bool is_public(const struct stat& status);

/// Leaving regular files out saves a system call for each.
enum class RegularFiles : bool { visit, may_skip };

/// Visits the directory `top` of a system, and all under it. Paths are absolute, and `visitor` says
/// whether to go into a directory. Unlike `tree::walk`, it crosses mounts and changes no mode.
Result<> visit(const sys::Dir& system, const std::string& top,
               const std::function<Result<bool>(const tree::Entry&)>& visitor,
               RegularFiles files = RegularFiles::visit);

/// Where an absolute path leads, with its symlinks followed as if `system` were the root.
Result<std::string> resolve(const sys::Dir& system, const std::string& path);

}  // namespace hutch::rootfs
