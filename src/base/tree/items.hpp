#pragma once

#include <span>

#include "base/tree/layering.hpp"
#include "base/tree/walk.hpp"

/// Reads a tree in order to copy or archive it.
namespace hutch::tree {

struct Extent {
  off_t start;
  off_t size;
};

/// The parts of a file's first `size` bytes that are not holes.
std::vector<Extent> extents_of(const sys::Fd& file, off_t size);

/// One entry of a tree that is being carried from one place to another.
struct Item {
  std::string_view path;
  /// With its type: a directory, a regular file, a symlink, a FIFO or, in a layer, the character
  /// device that is a whiteout. A hard link to any earlier item has the type of a regular file.
  mode_t mode = 0;
  timespec modified{};
  off_t size = 0;
  std::string link;               ///< A symlink's target, or the earlier path of a hard link.
  std::vector<Extent> extents;    ///< The only parts of a regular file that may be carried.
  sys::Owner owner;               ///< In a layer, as the image's users see it.
  ExtendedAttributes attributes;  ///< Only in a layer.
};

/// What stops a read early. A command can show the same file to a reader again and again by
/// renaming it, so the size of the tree is no bound on what is read.
struct Bounds {
  Space most{UINT64_MAX, UINT64_MAX};
  Error excess;  ///< The error for a tree that holds more than `most`.

  /// Is called often, and once more after the last item. An error from it ends the read.
  std::function<Result<>()> check = [] { return Result<>(); };
};

struct Receiver {
  /// A regular file comes open, unless it is a further link to one.
  std::function<Result<>(const Item&, const sys::Fd&)> take;

  /// Is called after `take` for a file that has several links, and gives the `link` of the others.
  std::function<Result<std::string>(const Item&)> link_to = [](const Item& item) {
    return std::string(item.path);
  };
};

/// Gives each of the directories `tops` in `root`, and all that is in it, to `receiver`. Sockets
/// are left out. Returns the space that the items take. With a `layering`, they are layers.
Result<Space> for_each_item(const sys::Dir& root, std::span<const char* const> tops,
                            const Receiver& receiver, const Bounds& bounds = {},
                            const Layering* layering = nullptr);

}  // namespace hutch::tree
