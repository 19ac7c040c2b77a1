#pragma once

#include "isolation/guest.hpp"
#include "session/layer_listing.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// A session's files before a command, for telling afterwards what has changed.
class Baseline {
 public:
  static Result<Baseline> take(Store& store, const isolation::Files& files);

  /// Nothing if the files cannot be listed now. The command has run, and that must not hide its
  /// result.
  [[nodiscard]] std::optional<std::vector<Change>> changes(Store& store,
                                                           const isolation::Files& files) const;

 private:
  [[nodiscard]] Result<std::vector<Change>> compare(Store& store,
                                                    const isolation::Files& files) const;

  std::optional<tree::Listing> workspace_;  ///< Unless the workspace is part of an overlay.
  std::optional<LayerListing> upper_;
};

}  // namespace hutch::session
