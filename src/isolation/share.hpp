#pragma once

#include <optional>
#include <span>

#include "base/sys/dir.hpp"
#include "hutch/policy.hpp"

namespace hutch::isolation {

/// A host directory or file for the sandbox to see.
struct Share {
  Mount mount;       ///< Its source has no symlink in it.
  sys::Fd detached;  ///< If set, a mount of the source that root has made already.
};

/// Shares a path of the caller's. Under root it is mounted so that `user` stands for its owner.
/// `others` is as for `mount_as`.
Result<Share> share_foreign(const Mount& mount, sys::Owner user,
                            std::optional<sys::Owner> others = {});

/// Shares a path of hutch's own. Root mounts it here, in case init, which has none of root's
/// capabilities, cannot reach it.
Share share_own(const Mount& mount, sys::Owner user);

/// Who a sandbox must run as to write to these mounts. That is `user`, unless one of them cannot
/// be mapped to `user`. Then it is that one's owner, but never the host's real root.
Result<sys::Owner> user_for_sharing(std::span<const Mount> mounts, sys::Owner user);

}  // namespace hutch::isolation
