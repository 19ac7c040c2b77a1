#pragma once

#include "isolation/cgroup/group.hpp"

namespace hutch::isolation::namespaces {

/// Starts the program `init` in a scope of the user's systemd, and gives that scope's cgroup.
/// `control` and `owner` become its `wire::kControlFd` and `wire::kOwnerFd`. It is not the caller's
/// child. With a pool, the scope is in a slice that has the pool's bounds.
///
/// A process in a login's cgroup can neither enter a cgroup that its user owns nor start a child in
/// one, and asking systemd takes longer than the rest of a start. So the first start leaves a small
/// process in a new scope, and later ones ask that.
Result<cgroup::Place> launch_in_scope(const std::string& init,
                                      const std::optional<cgroup::Pool>& pool, int control,
                                      int owner);

}  // namespace hutch::isolation::namespaces
