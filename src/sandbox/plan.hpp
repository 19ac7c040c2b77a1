#pragma once

#include "hutch/policy.hpp"
#include "sandbox/share.hpp"
#include "wire/plan.hpp"

namespace hutch::sandbox {

/// Everything that a sandbox is made from.
struct Blueprint {
  Policy policy;  ///< With its bundles folded in. Its mounts are among the shares.
  sys::Owner user;
  std::vector<Share> shares;
  std::optional<Share>
      volume;  ///< A filesystem that is not mounted on the host, with shares in it.
  std::string trusted_authorities;
};

/// The plan, with the descriptors that it refers to added to `fds`.
Result<wire::Plan> compile(const Blueprint& blueprint, std::vector<int>& fds);

}  // namespace hutch::sandbox
