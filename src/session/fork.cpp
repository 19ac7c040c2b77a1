// Making a session from the files of another.

#include <sys/file.h>

#include "session/history.hpp"
#include "session/state.hpp"

namespace hutch {

Result<Session> Session::fork(const std::string& id) {
  using Action = audit::SessionEvent::Action;
  session::Store& store = state_->store();
  std::shared_ptr<session::Store> forked;
  TRY(session::with_files_locked(store, LOCK_SH, [&]() -> Result<> {
    const Policy inherited = TRY(policy());
    const disk::Volume volume = TRY(store.volume());
    const session::Filler copy = session::copy_of(
        volume.root(), TRY(session::bounds_for_live(store, inherited.limits, volume.root())));
    // The record comes before the new session appears, so that an error leaves no fork behind.
    const auto fill = [&](const sys::Dir& root, sys::Owner user) -> Result<> {
      TRY(copy(root, user));
      TRY(store.record(audit::SessionEvent{Action::Fork, id}));
      return {};
    };
    forked = TRY(session::Store::create(store.host(), id, inherited,
                                        {Action::Created, "forked from " + store.id()}, fill));
    return {};
  }));
  return Session(std::make_shared<State>(std::move(forked)));
}

}  // namespace hutch
