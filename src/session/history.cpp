#include "session/history.hpp"

#include <fcntl.h>

#include <cstdio>

#include "base/sys/text.hpp"
#include "base/tree/copy.hpp"
#include "policy/units.hpp"

namespace hutch::session {

Result<> check_holds_workspace(const Store& store) {
  if (store.workspace().empty()) return {};
  return sys::fail(ErrorCode::InvalidArgument,
                   "hutch does not copy or replace a workspace of your own",
                   "Use git, or a session that has its own workspace.");
}

Result<> with_files_locked(const Store& store, int operation,
                           const std::function<Result<>()>& work) {
  TRY(check_holds_workspace(store));
  const sys::Fd lock = TRY(store.lock(operation));
  Result<> done = work();
  if (!done) TRY(store.check_exists());
  return done;
}

tree::Bounds bounds_within(const Store& store, const Limits& limits) {
  tree::Bounds bounds;
  // A delete moves the session away before it removes any file. So a copy is whole if the session
  // still exists after it. This runs for each file, so it first tries a single lstat.
  const Result<sys::Dir> sessions = store.home().sessions();
  bounds.check = [&store, path = sessions ? sessions->path_of(store.id()) : std::string(),
                  own = store.dir().fd().status()]() -> Result<> {
    struct stat named {};
    if (!store.is_kept() ||
        (own && lstat(path.c_str(), &named) == 0 && named.st_ino == own->st_ino))
      return {};
    return store.check_exists();
  };
  if (!limits.disk) return bounds;
  bounds.most = {*limits.disk, disk::inodes_for(*limits.disk)};
  bounds.excess = {ErrorCode::NoSpace,
                   "a copy of the session's files does not fit in limits.disk (" +
                       policy::format_size(bounds.most.bytes) + ", " +
                       std::to_string(bounds.most.inodes) + " files)",
                   "Remove some files. If commands are moving or writing files, stop them first."};
  return bounds;
}

Result<tree::Bounds> bounds_for_live(const Store& store, const Limits& limits,
                                     const sys::Dir& root) {
  tree::Bounds bounds = bounds_within(store, limits);
  if (limits.disk) return bounds;
  constexpr tree::Space kRoomToGrow{256 << 20, 100'000};
  const tree::Space now = TRY(store.measure(root));
  bounds.most = {2 * now.bytes + kRoomToGrow.bytes, 2 * now.inodes + kRoomToGrow.inodes};
  bounds.excess = {ErrorCode::SessionBusy,
                   "the session's files kept moving or growing while they were copied",
                   "Try again when the session's commands have finished."};
  return bounds;
}

Result<tree::Space> copy_parts(const Store& store, const sys::Dir& from, const sys::Dir& to,
                               sys::Owner user, const tree::Bounds& bounds) {
  if (!store.image()) return tree::copy(from, kParts, to, user, bounds);
  tree::Space copied;
  TRY(store.with_rights([&]() -> Result<> {
    copied =
        TRY(tree::copy_layers(from, kLayeredParts, to, store.image()->method.layering(), bounds));
    return {};
  }));
  return copied;
}

Filler copy_of(const Store& store, const sys::Dir& source, tree::Bounds bounds) {
  return [&, bounds = std::move(bounds)](const sys::Dir& root, sys::Owner user) -> Result<> {
    TRY(copy_parts(store, source, root, user, bounds));
    return {};
  };
}

Result<sys::Dir> open_snapshot(const Store& store, const std::string& name) {
  TRY(check_name("snapshot name", name));
  Result<sys::Dir> snapshot = store.dir().open_dir(kSnapshots + ("/" + name));
  if (snapshot || snapshot.error().system_error != ENOENT) return snapshot;
  return sys::fail(ErrorCode::NotFound, "there is no snapshot " + sys::quoted(name));
}

Result<> check_is_still_snapshot(const Store& store, const std::string& name,
                                 const sys::Dir& opened) {
  if (TRY(TRY(open_snapshot(store, name)).fd().status()).st_ino == TRY(opened.fd().status()).st_ino)
    return {};
  return sys::fail(ErrorCode::SessionBusy,
                   "the snapshot " + sys::quoted(name) + " was replaced while it was copied",
                   "Try again.");
}

Result<> swap_in(const sys::Dir& from, const std::string& made, const sys::Dir& to,
                 const std::string& name) {
  const unsigned how = to.status(name) ? RENAME_EXCHANGE : RENAME_NOREPLACE;
  TRY(sys::check(renameat2(from.fd().get(), made.c_str(), to.fd().get(), name.c_str(), how),
                 "replace", to.path_of(name)));
  return sys::check(fsync(to.fd().get()), "write", to.path());
}

}  // namespace hutch::session
