#pragma once

#include "isolation/rootfs/manifest.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// What a start reads from the host and then keeps: the sources of the prepared root, the policy's
/// mounts, and the credentials in variables. An image is not among them, because it cannot be
/// replaced while a session uses it.
class HostView {
 public:
  /// Take it before the sandbox starts, so that a change during the start counts as a later one.
  static Result<HostView> take(Store& store);

  /// Whether a sandbox that started now would get the same mounts and credentials.
  [[nodiscard]] bool has_current_grants() const { return describe_grants() == grants_; }

  /// Whether it would get the same prepared root. This examines some hundreds of files.
  [[nodiscard]] bool has_current_system() const;

 private:
  [[nodiscard]] Result<std::vector<std::string>> describe_grants() const;

  std::shared_ptr<const isolation::Rules> rules_;
  std::string home_;
  std::vector<std::string> grants_;
  std::string system_;  ///< Empty on an image that has a system of its own.
  std::vector<rootfs::Stamp> sources_;
};

}  // namespace hutch::session
