#pragma once

#include "base/tree/items.hpp"
#include "session/store.hpp"

/// What snapshots, forks and exports share: copying or replacing all of a session's files.
namespace hutch::session {

/// An error if the workspace is a directory of the caller's, which hutch never copies or replaces.
Result<> check_holds_workspace(const Store& store);

/// Does `work` under the lock on the session's files. A delete does not wait for that lock, so if
/// `work` fails and the session has gone, the error says that.
Result<> with_files_locked(const Store& store, int operation,
                           const std::function<Result<>()>& work);

/// Bounds a copy by `limits.disk`, and ends it as soon as the session is deleted.
tree::Bounds bounds_within(const Store& store, const Limits& limits);

/// The same for files that commands may be changing. Without `limits.disk`, the bound comes from
/// their present size.
Result<tree::Bounds> bounds_for_live(const Store& store, const Limits& limits,
                                     const sys::Dir& root);

/// Copies the parts of the session's volume, or of one of its snapshots. They become `user`'s,
/// unless the session is on an image, where they keep their owners.
Result<tree::Space> copy_parts(const Store& store, const sys::Dir& from, const sys::Dir& to,
                               sys::Owner user, const tree::Bounds& bounds);

/// Fills a new volume with such a copy of `source`, which has to outlive the result.
Filler copy_of(const Store& store, const sys::Dir& source, tree::Bounds bounds);

inline constexpr const char* kSnapshots = "snapshots";

Result<sys::Dir> open_snapshot(const Store& store, const std::string& name);

/// A snapshot is moved away before it is removed. So a copy of it is whole if this succeeds after.
Result<> check_is_still_snapshot(const Store& store, const std::string& name,
                                 const sys::Dir& opened);

/// Atomically exchanges `made` with `name`, or moves it there if there is no `name`.
Result<> swap_in(const sys::Dir& from, const std::string& made, const sys::Dir& to,
                 const std::string& name);

}  // namespace hutch::session
