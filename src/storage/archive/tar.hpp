#pragma once

#include <span>

#include "base/tree/items.hpp"

/// A session's files as a pax tar. Its first member gives the format's version, and its last a
/// SHA-256 of the others, so that an import can refuse an archive that was cut or changed.
namespace hutch::archive {

/// After an error, what has been written has no checksum and cannot be imported.
Result<> pack(const sys::Dir& root, std::span<const char* const> tops, int output,
              const tree::Bounds& bounds = {});

/// Unpacks into an empty directory. Only the directories `tops` may be in the archive.
Result<> unpack(int input, std::span<const char* const> tops, const sys::Dir& root,
                sys::Owner owner);

}  // namespace hutch::archive
