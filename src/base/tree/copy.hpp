#pragma once

#include <span>

#include "base/tree/builder.hpp"

namespace hutch::tree {

struct Extent {
  off_t start;
  off_t size;
};

/// The parts of a file's first `size` bytes that are not holes.
std::vector<Extent> extents_of(const sys::Fd& file, off_t size);

/// By reflink where the filesystem has them. Holes stay holes.
Result<> copy_content(const sys::Fd& from, const sys::Fd& to, off_t size);

/// Gives each of the directories `tops` in `root`, and all that is in it, to `take`. A regular
/// file comes open, unless it is a further link to one. Sockets are left out.
Result<> for_each_item(const sys::Dir& root, std::span<const char* const> tops,
                       const std::function<Result<>(const Item&, const sys::Fd&)>& take);

Result<> copy(const sys::Dir& from, std::span<const char* const> tops, const sys::Dir& to,
              sys::Owner owner);

}  // namespace hutch::tree
