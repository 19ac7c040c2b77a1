#pragma once

#include "hutch/policy.hpp"
#include "wire/plan.hpp"

namespace hutch::sandbox {

/// A host directory or file for the sandbox to see.
struct Share {
  Mount mount;       ///< Its source has no symlink in it.
  sys::Fd detached;  ///< If set, a mount of the source that root has made already.
};

/// Everything that a sandbox is made from.
struct Blueprint {
  Policy policy;  ///< With its bundles folded in. Its mounts are among the shares.
  sys::Owner user;
  std::vector<Share> shares;
  std::optional<Share>
      volume;  ///< A filesystem that is not mounted on the host, with shares in it.
  std::string trusted_authorities;
};

/// Shares a path of the caller's. Under root it is mounted so that `user` stands for its owner.
Result<Share> share_foreign(const Mount& mount, sys::Owner user);

/// The plan, with the descriptors that it refers to added to `fds`.
Result<wire::Plan> compile(const Blueprint& blueprint, std::vector<int>& fds);

}  // namespace hutch::sandbox
