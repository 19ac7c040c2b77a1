#pragma once

#include <span>

#include "base/sys/dir.hpp"

/// A session's files as a pax tar. Its first member gives the format's version, and its last a
/// SHA-256 of all between, so that a cut or changed archive is told from a whole one.
namespace hutch::archive {

Result<> pack(const sys::Dir& root, std::span<const char* const> tops, int output);

/// Into an empty directory. Only the directories `tops` may be in the archive.
Result<> unpack(int input, std::span<const char* const> tops, const sys::Dir& root,
                sys::Owner owner);

}  // namespace hutch::archive
