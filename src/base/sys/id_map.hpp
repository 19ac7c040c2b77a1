#pragma once

#include <cstdint>
#include <functional>

#include "base/sys/dir.hpp"

/// User namespaces that have a root, as sandboxes on an image do.
namespace hutch::sys {

/// Who the users and groups of such a namespace are outside it.
struct IdMap {
  static constexpr std::uint32_t kRange = 65536;

  Owner root;
  Owner rest;  ///< With a range, who user 1 and group 1 are. The higher ones follow.
  bool has_range = false;

  bool operator==(const IdMap&) const = default;
};

/// Gives the new user namespace of `process` its IDs. A caller who is not root needs newuidmap and
/// newgidmap for a range.
Result<> write_id_map(pid_t process, const IdMap& ids);

/// Does `work` with every capability in `user_namespace`, and none outside it.
///
/// A thread cannot enter a user namespace. So `work` runs in a short-lived process that shares this
/// one's memory and descriptors, while the calling thread waits and takes no signals.
Result<> run_in_user_namespace(const Fd& user_namespace, const std::function<Result<>()>& work);

/// clone(2), for a child that shares the caller's memory until it exits.
pid_t clone_and_wait(int (*function)(void*), void* stack_top, int flags, void* argument);

}  // namespace hutch::sys
