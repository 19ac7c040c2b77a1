#pragma once

#include <cstdint>
#include <map>

#include "base/sys/dir.hpp"

/// A layer of an overlay has more in it than a plain tree: owners, whiteouts for what has been
/// deleted, and attributes that say how a directory meets those beneath it.
namespace hutch::tree {

/// Extended attributes, by names that mean the same on any host. They are those that begin with
/// "user.", and these two of a directory.
using ExtendedAttributes = std::map<std::string, std::string>;

inline constexpr const char* kOpaque = "overlay.opaque";      ///< "y": it hides those beneath.
inline constexpr const char* kRedirect = "overlay.redirect";  ///< The path that it was moved from.

/// An overlay marks a deleted name with the character device 0:0, which anyone may make.
inline bool is_whiteout(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

/// How one home stores layers.
struct Layering {
  bool is_trusted = false;  ///< The overlay's attributes begin with "trusted.", and not "user.".
  sys::Owner first;         ///< Who the image's root is to this process.
  std::uint32_t count = 1;  ///< How many IDs there are from there on.

  /// With one ID everything is root's. With a range, an ID past it becomes nobody's.
  [[nodiscard]] sys::Owner stored(sys::Owner inside) const;
  [[nodiscard]] sys::Owner inside(const struct stat& status) const;

  /// Of a directory or a regular file. No symlink is followed.
  [[nodiscard]] Result<ExtendedAttributes> read(const sys::Dir& parent,
                                                const std::string& name) const;

  /// Passes over any that a layer may not have, and any of a user's that does not fit.
  Result<> write(const sys::Dir& parent, const std::string& name, mode_t mode,
                 const ExtendedAttributes& attributes) const;
};

}  // namespace hutch::tree
