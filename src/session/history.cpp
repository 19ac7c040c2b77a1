// Whatever copies or replaces all of a session's files, and narrowing its policy, which may have
// to.

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>

#include "base/sys/text.hpp"
#include "base/tree/copy.hpp"
#include "policy/keys.hpp"
#include "session/state.hpp"
#include "storage/archive/tar.hpp"

namespace hutch {
namespace {

using Event = audit::SessionEvent::Action;

constexpr const char* kSnapshots = "snapshots";
constexpr std::size_t kMaxSnapshots = 64;

Result<> check_holds_workspace(const session::Store& store) {
  if (store.workspace().empty()) return {};
  return sys::fail(ErrorCode::InvalidArgument,
                   "hutch does not copy or replace a workspace of your own",
                   "Use a kept or throwaway session.");
}

Result<sys::Fd> lock_files(const session::Store& store, int operation) {
  TRY(check_holds_workspace(store));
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

/// Moves the files to a volume of another kind. The sandbox is stopped.
Result<> change_volume(session::Store& store, const Limits& limits) {
  const session::Scratch scratch = TRY(session::Scratch::make(store.home()));
  const disk::Volume volume = TRY(store.volume());
  TRY(store.make_volume(scratch.dir(), limits, copy_of(volume.root())));
  return swap_in(scratch.dir(), session::kData, store.dir(), session::kData);
}

/// Whether a running sandbox can take the change. Its mounts and its filter are fixed.
bool applies_live(const Policy& before, Policy after) {
  const std::uint64_t tmp = after.limits.tmp;
  after.limits = before.limits;
  after.leftovers = before.leftovers;
  after.commands = before.commands;
  after.network = before.network;
  return after == before && tmp == before.limits.tmp;
}

}  // namespace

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

Result<> Session::tighten(std::string_view toml) {
  session::Store& store = state_->store();
  const sys::Fd lock = TRY(store.lock_policy());
  const Policy before = TRY(policy());
  const Policy after = TRY(policy::overlay(before, toml));
  TRY(policy::check_narrower(before, after));
  std::vector<std::string> differences = policy::differences(before, after);
  if (differences.empty()) return {};
  TRY(sandbox::Rules::of(after, store.home().path()));

  const Limits& limits = after.limits;
  const bool new_kind = limits.disk && (!before.limits.disk ||
                                        limits.disk_enforcement != before.limits.disk_enforcement);
  const sys::Fd files =
      new_kind || limits.disk != before.limits.disk ? TRY(store.lock(LOCK_EX)) : sys::Fd();
  if (new_kind) TRY(check_holds_workspace(store));
  if (!new_kind && limits.disk && limits.disk != before.limits.disk)
    TRY(TRY(store.volume()).resize(*limits.disk));
  if (new_kind || !applies_live(before, after)) {
    return state_->while_stopped([&]() -> Result<> {
      if (new_kind) TRY(change_volume(store, limits));
      return store.set_policy(after, std::move(differences));
    });
  }
  TRY(store.set_policy(after, std::move(differences)));
  const Result<> applied = [&]() -> Result<> {
    if (store.is_kept()) return session::refresh_keeper(store);
    if (const auto link = TRY(state_->link_if_running())) TRY(link->ask(session::Refresh{}));
    return {};
  }();
  // A sandbox that cannot be held to the new limits does not go on under the old ones.
  return applied ? applied : stop();
}

}  // namespace hutch
