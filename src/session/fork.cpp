// Making a session from the files of another.

#include <sys/file.h>

#include "session/history.hpp"
#include "session/labels.hpp"
#include "session/state.hpp"

namespace hutch {

Result<Session> Session::fork(const std::string& id) {
  TRY(session::check_id(id));
  return fork_from({}, id);
}

Result<Session> Session::fork_from(const std::string& snapshot, const std::string& id) {
  using Action = audit::SessionEvent::Action;
  session::Store& store = state_->store();
  std::shared_ptr<session::Store> forked;
  TRY(session::with_files_locked(store, LOCK_SH, [&]() -> Result<> {
    const Policy inherited = TRY(policy());
    const disk::Volume volume = TRY(store.volume());
    const sys::Dir saved =
        snapshot.empty() ? sys::Dir() : TRY(session::open_snapshot(store, snapshot));
    const sys::Dir& source = saved ? saved : volume.root();
    const session::Filler copy = session::copy_of(
        store, source, TRY(session::bounds_for_live(store, inherited.limits, source)));
    // The record comes before the new session appears, so that an error leaves no fork behind.
    const auto fill = [&](const sys::Dir& root, sys::Owner user) -> Result<> {
      TRY(copy(root, user));
      if (saved) TRY(session::check_is_still_snapshot(store, snapshot, saved));
      TRY(store.record(audit::SessionEvent{Action::Fork, id}));
      return {};
    };
    const std::string origin =
        "forked from " + store.id() + (saved ? ", at the snapshot " + snapshot : "");
    const Labels labels = TRY(session::read_labels(store));
    const auto label = [&](const session::Store& child) {
      return labels.empty() ? Result<>() : session::write_labels(child.dir(), labels);
    };
    forked = TRY(id.empty() ? session::Store::temporary(store.host(), inherited, {}, fill)
                            : session::Store::create(store.host(), id, inherited,
                                                     {Action::Created, origin}, fill, {}, label));
    if (id.empty()) TRY(label(*forked));
    return {};
  }));
  return Session(std::make_shared<State>(std::move(forked)));
}

}  // namespace hutch
