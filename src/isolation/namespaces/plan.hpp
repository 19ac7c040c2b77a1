#pragma once

#include <span>

#include "base/wire/egress.hpp"
#include "base/wire/plan.hpp"
#include "isolation/cgroup/place.hpp"
#include "isolation/namespaces/share.hpp"
#include "isolation/rootfs/prepared.hpp"

namespace hutch::sandbox {

/// Everything that a sandbox is made from.
struct Blueprint {
  Policy policy;  ///< With its bundles folded in. Its mounts are among the shares.
  sys::Owner user;
  std::vector<Share> shares;
  std::optional<Share>
      volume;  ///< A filesystem that is not mounted on the host, with shares in it.
  const rootfs::Prepared* root = nullptr;  ///< It must outlive the sandbox.
  std::vector<Share> copies;               ///< The prepared root's directories.
  wire::Authorities trusted_authorities;
};

/// The plan, with the descriptors that it refers to added to `fds`. `work` is the cgroups
/// that will hold the limits.
Result<wire::Plan> compile(const Blueprint& blueprint, std::span<const cgroup::Node> work,
                           bool unified, std::vector<int>& fds);

}  // namespace hutch::sandbox
