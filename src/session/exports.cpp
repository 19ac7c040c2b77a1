// Writing a session's files to an archive, and making a session from one.

#include <sys/file.h>

#include "session/history.hpp"
#include "session/state.hpp"
#include "storage/archive/tar.hpp"

namespace hutch {

Result<> Session::export_to(int archive) {
  session::Store& store = state_->store();
  return session::with_files_locked(store, LOCK_SH, [&]() -> Result<> {
    const disk::Volume volume = TRY(store.volume());
    tree::Bounds bounds = TRY(session::bounds_for_live(store, TRY(policy()).limits, volume.root()));
    // An image can hold more files than its cap in bytes implies, and they must be able to leave.
    if (volume.is_hard())
      bounds.most.inodes = std::max(bounds.most.inodes, TRY(volume.used()).inodes);
    TRY(store.record(audit::SessionEvent{audit::SessionEvent::Action::Export}));
    return archive::pack(volume.root(), session::kParts, archive, bounds);
  });
}

Result<Session> Session::import_from(const Host& host, const std::string& id, int archive,
                                     const Policy& policy) {
  const auto unpack = [&](const sys::Dir& root, sys::Owner user) {
    return archive::unpack(archive, session::kParts, root, user);
  };
  return Session(std::make_shared<State>(TRY(
      session::Store::create(host, id, policy, {audit::SessionEvent::Action::Import}, unpack))));
}

}  // namespace hutch
