#pragma once

#include <optional>

#include "base/sys/id_map.hpp"
#include "isolation/share.hpp"

namespace hutch::isolation {

/// The overlay of a session on an image or a template.
struct Layers {
  /// On the host: the upper directory, the work directory, and the layers from the highest down.
  std::vector<std::string> directories;

  /// Its changes need not survive a crash, so the kernel never waits for the disk.
  bool is_temporary = false;

  /// Set if the host's root has mounted it already. Otherwise the sandbox mounts it.
  sys::Fd mounted;

  [[nodiscard]] std::string options(bool as_root) const;

  /// Sets `mounted`. Only the host's root can make an overlay in which the layers' directories can
  /// be renamed. `volume` holds the upper directory, if that is not mounted on the host.
  Result<> mount_as_root(const std::optional<Share>& volume);
};

/// For a sandbox whose whole root is the overlay, and which has a root user.
struct RootInside {
  sys::IdMap ids;
  sys::Owner user;  ///< The image's own, by its IDs inside.
  Share enter;      ///< The program hutch-enter.
};

}  // namespace hutch::isolation
