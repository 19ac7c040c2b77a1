#pragma once

#include "hutch/policy.hpp"
#include "sys/dir.hpp"

namespace hutch::sandbox {

/// A host directory or file for the sandbox to see.
struct Share {
  Mount mount;       ///< Its source has no symlink in it.
  sys::Fd detached;  ///< If set, a mount of the source that root has made already.
};

/// Shares a path of the caller's. Under root it is mounted so that `user` stands for its owner.
Result<Share> share_foreign(const Mount& mount, sys::Owner user);

}  // namespace hutch::sandbox
