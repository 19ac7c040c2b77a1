#include "session/history.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>

#include "base/sys/text.hpp"
#include "base/tree/copy.hpp"
#include "session/state.hpp"
#include "storage/archive/tar.hpp"

namespace hutch {
namespace {

using Event = audit::SessionEvent::Action;

constexpr const char* kSnapshots = "snapshots";
constexpr std::size_t kMaxSnapshots = 64;

Result<sys::Fd> lock_files(const session::Store& store, int operation) {
  TRY(session::check_holds_workspace(store));
  return store.lock(operation);
}

Result<> record_event(session::Store& store, Event action, const std::string& detail = {}) {
  TRY(store.record(audit::SessionEvent{action, detail}));
  return {};
}

session::Filler copy_of(const sys::Dir& source) {
  return [&source](const sys::Dir& root, sys::Owner user) {
    return tree::copy(source, session::kParts, root, user);
  };
}

Result<sys::Dir> open_snapshot(const session::Store& store, const std::string& name) {
  TRY(session::check_name("snapshot name", name));
  Result<sys::Dir> snapshot = store.dir().open_dir(kSnapshots + ("/" + name));
  if (snapshot || snapshot.error().system_error != ENOENT) return snapshot;
  return sys::fail(ErrorCode::NotFound, "there is no snapshot " + sys::quoted(name));
}

/// The two change places at one stroke, or the first simply moves if there is no second.
Result<> swap_in(const sys::Dir& from, const std::string& made, const sys::Dir& to,
                 const std::string& name) {
  const unsigned how = to.status(name) ? RENAME_EXCHANGE : RENAME_NOREPLACE;
  TRY(sys::check(renameat2(from.fd().get(), made.c_str(), to.fd().get(), name.c_str(), how),
                 "replace", to.path_of(name)));
  return sys::check(fsync(to.fd().get()), "write", to.path());
}

}  // namespace

Result<> session::check_holds_workspace(const Store& store) {
  if (store.workspace().empty()) return {};
  return sys::fail(ErrorCode::InvalidArgument,
                   "hutch does not copy or replace a workspace of your own",
                   "Use a kept or throwaway session.");
}

Result<> session::change_volume(Store& store, const Limits& limits) {
  const session::Scratch scratch = TRY(session::Scratch::make(store.home()));
  const disk::Volume volume = TRY(store.volume());
  TRY(store.make_volume(scratch.dir(), limits, copy_of(volume.root())));
  return swap_in(scratch.dir(), session::kData, store.dir(), session::kData);
}

Result<> Session::snapshot(const std::string& name) {
  TRY(session::check_name("snapshot name", name));
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(lock_files(store, LOCK_SH));
  const std::vector<std::string> existing = TRY(snapshots());
  if (existing.size() >= kMaxSnapshots && !sys::contains(existing, name)) {
    return sys::fail(ErrorCode::TooLarge, "the session has 64 snapshots already",
                     "Reuse a name, or remove one.");
  }
  const session::Scratch scratch = TRY(session::Scratch::make(store.home()));
  const sys::Dir copy = TRY(scratch.dir().make_and_open_dir("copy"));
  TRY(tree::copy(TRY(store.volume()).root(), session::kParts, copy, store.user()));
  TRY(sys::check(syncfs(copy.fd().get()), "write", copy.path()));
  (void)store.dir().make_dir(kSnapshots);
  TRY(record_event(store, Event::Snapshot, name));
  return swap_in(scratch.dir(), "copy", TRY(store.dir().open_dir(kSnapshots)), name);
}

Result<std::vector<std::string>> Session::snapshots() const {
  std::vector<std::string> names;
  if (const Result<sys::Dir> dir = state_->store().dir().open_dir(kSnapshots)) {
    for (sys::Dir::Entry& entry : TRY(dir->entries())) names.push_back(std::move(entry.name));
  }
  std::ranges::sort(names);
  return names;
}

Result<> Session::remove_snapshot(const std::string& name) {
  const session::Store& store = state_->store();
  const sys::Fd lock = TRY(lock_files(store, LOCK_EX));
  TRY(open_snapshot(store, name));
  return TRY(session::Scratch::seize(store.home(), TRY(store.dir().open_dir(kSnapshots)), name))
      .remove();
}

Result<> Session::restore(const std::string& name) {
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(lock_files(store, LOCK_EX));
  const sys::Dir snapshot = TRY(open_snapshot(store, name));
  const session::Scratch scratch = TRY(session::Scratch::make(store.home()));
  TRY(store.make_volume(scratch.dir(), TRY(policy()).limits, copy_of(snapshot)));
  return state_->while_stopped([&]() -> Result<> {
    TRY(record_event(store, Event::Restore, name));
    return swap_in(scratch.dir(), session::kData, store.dir(), session::kData);
  });
}

Result<Session> Session::fork(const std::string& id) {
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(lock_files(store, LOCK_SH));
  const disk::Volume volume = TRY(store.volume());
  auto forked = TRY(session::Store::create(store.host(), id, TRY(policy()),
                                           {Event::Created, "forked from " + store.id()},
                                           copy_of(volume.root())));
  TRY(record_event(store, Event::Fork, id));
  return Session(std::make_shared<State>(std::move(forked)));
}

Result<> Session::export_to(int archive) {
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(lock_files(store, LOCK_SH));
  TRY(record_event(store, Event::Export));
  return archive::pack(TRY(store.volume()).root(), session::kParts, archive);
}

Result<Session> Session::import_from(const Host& host, const std::string& id, int archive,
                                     const Policy& policy) {
  const auto unpack = [&](const sys::Dir& root, sys::Owner user) {
    return archive::unpack(archive, session::kParts, root, user);
  };
  return Session(std::make_shared<State>(
      TRY(session::Store::create(host, id, policy, {Event::Import}, unpack))));
}

}  // namespace hutch
