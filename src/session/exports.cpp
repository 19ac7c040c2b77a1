// Writing a session's files to an archive, and making a session from one.

#include "session/exports.hpp"

#include <sys/file.h>

#include "base/sys/text.hpp"
#include "session/history.hpp"
#include "session/state.hpp"

namespace hutch::session {
namespace {

/// An export has only what the session changed, which fits no other image.
Result<> check_is_same_image(const images::Record& image, const std::string& note) {
  const std::string_view wanted = sys::field(note, "id").value_or("");
  if (image.id == wanted) return {};
  return sys::fail(ErrorCode::InvalidArchive,
                   "the archive holds changes to the image with the ID " + sys::quoted(wanted) +
                       ", and " + sys::quoted(image.name) + " is another",
                   "Import or pull that very image, and name it with --image.");
}

}  // namespace

Result<> pack_parts(const Store& store, const sys::Dir& root, int archive,
                    const tree::Bounds& bounds) {
  if (!store.image()) return archive::pack(root, kParts, archive, bounds);
  const BaseImage& image = *store.image();
  return store.with_rights([&] {
    return archive::pack_layers(root, kLayeredParts, archive,
                                "image " + image.record.name + "\nid " + image.record.id + "\n",
                                image.method.layering(), bounds);
  });
}

Result<> unpack_parts(const Host& host, const Policy& policy, archive::Incoming& incoming,
                      const sys::Dir& root, sys::Owner user) {
  if (policy.filesystem.image.empty()) return incoming.unpack(kParts, tree::Builder(root, user));
  images::Store all(TRY(Home::open(host)).host());
  TRY(check_is_same_image(TRY(all.find(policy.filesystem.image)), incoming.note()));
  const tree::Layering layering = TRY(all.method()).layering();
  return all.with_rights(
      [&] { return incoming.unpack(kLayeredParts, tree::Builder(root, layering)); });
}

Result<Session> import_session(const Host& host, const std::string& id, int archive,
                               const Policy& policy, const Store::Furnisher& furnish) {
  TRY(check_id(id));
  const std::unique_ptr<archive::Incoming> incoming = TRY(archive::Incoming::open(archive));
  const std::string& note = incoming->note();
  Policy chosen = policy;
  std::string& image = chosen.filesystem.image;
  if (image.empty()) image = sys::field(note, "image").value_or("");
  if (note.empty() != image.empty()) {
    return sys::fail(ErrorCode::InvalidArchive,
                     note.empty() ? "the archive is of a session that had no image"
                                  : "the archive is not of a session",
                     note.empty() ? "Import it without filesystem.image." : "");
  }
  const auto unpack = [&](const sys::Dir& root, sys::Owner user) {
    return unpack_parts(host, chosen, *incoming, root, user);
  };
  return Session::State::running(
      TRY(Store::create(host, id, chosen, {audit::SessionEvent::Action::Import}, unpack, {},
                        furnish)),
      nullptr);
}

}  // namespace hutch::session

namespace hutch {

Result<> Session::export_to(int archive) {
  session::Store& store = state_->store();
  return session::with_files_locked(store, LOCK_SH, [&]() -> Result<> {
    const disk::Volume volume = TRY(store.volume());
    tree::Bounds bounds = TRY(session::bounds_for_live(store, TRY(policy()).limits, volume.root()));
    // A loop image can hold more files than its cap in bytes implies, and they must be able to
    // leave.
    if (volume.is_hard())
      bounds.most.inodes = std::max(bounds.most.inodes, TRY(volume.used()).inodes);
    TRY(store.record(audit::SessionEvent{audit::SessionEvent::Action::Export}));
    return session::pack_parts(store, volume.root(), archive, bounds);
  });
}

Result<Session> Session::import_from(const Host& host, const std::string& id, int archive,
                                     const Policy& policy) {
  return session::import_session(host, id, archive, policy, {});
}

}  // namespace hutch
