#pragma once

#include <map>

#include "session/base_image.hpp"

namespace hutch::session {

/// What is in an overlay's upper directory. Comparing two of these finds a command's changes at a
/// cost that does not grow with the image. A directory of the image that has been deleted or
/// renamed is one change.
class LayerListing {
 public:
  static Result<LayerListing> of(const sys::Dir& upper, const BaseImage& image);

  /// By their absolute paths inside.
  [[nodiscard]] std::vector<Change> changes_since(const LayerListing& before) const;

 private:
  struct Node {
    mode_t mode = S_IFCHR;  ///< That type stands for a name that has been deleted.
    std::tuple<ino_t, off_t, time_t, long> stamp;
    bool is_in_image = false;
    bool has_entries = false;
    bool is_moved = false;  ///< A directory of the image that has been renamed to here.

    [[nodiscard]] bool exists() const { return !S_ISCHR(mode); }
  };

  /// Whether the image's file at `path`, which has no node, was hidden by one above it.
  [[nodiscard]] bool hides(std::string path) const;

  std::map<std::string, Node> nodes_;
};

}  // namespace hutch::session
