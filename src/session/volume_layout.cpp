#include "session/volume_layout.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/tree/copy.hpp"

namespace hutch::session {
namespace {

Result<> make_owned_dir(const sys::Dir& parent, const char* name, sys::Owner user,
                        bool is_public = false) {
  const Result<> made = parent.make_dir(name, 0700);
  if (!made) return made.error().system_error == EEXIST ? Result<>() : made;
  if (is_public)
    TRY(sys::check(fchmodat(parent.fd().get(), name, 0755, 0), "create", parent.path_of(name)));
  if (user == sys::Owner{geteuid(), getegid()}) return {};
  return sys::check(fchownat(parent.fd().get(), name, user.uid, user.gid, AT_SYMLINK_NOFOLLOW),
                    "set the owner of", parent.path_of(name));
}

}  // namespace

Result<> lay_out_layered_volume(const sys::Dir& root, sys::Owner user,
                                const std::string& own_workspace) {
  TRY(make_owned_dir(root, kUpper, user, true));
  TRY(make_owned_dir(root, kOverlayWork, user));
  return own_workspace.empty() ? make_owned_dir(root, "uploads", user, true) : Result<>();
}

Result<> lay_out_volume(const sys::Dir& root, sys::Owner user, const std::string& own_workspace,
                        bool was_filled) {
  for (const std::string_view part : kParts) {
    // With the caller's own workspace, the uploads are made only when they are first needed.
    if (own_workspace.empty() || part == "home" || part == "tmp")
      TRY(make_owned_dir(root, part.data(), user));
  }
  if (own_workspace.empty()) {
    tree::Cursor workspace(root, W_OK | X_OK);
    TRY(workspace.descend("workspace"));
    if (was_filled && !tree::is_empty_dir(workspace.dir(), "uploads"))
      TRY(tree::remove(workspace.dir(), "uploads"));
    TRY(make_owned_dir(workspace.dir(), "uploads", user));
  }
  return {};
}

Result<sys::Dir> open_uploads(const disk::Volume& volume, sys::Owner user,
                              const std::string& own_workspace) {
  if (!own_workspace.empty() && !volume.root().status("uploads")) {
    const sys::Dir workspace = TRY(sys::Dir::open(own_workspace));
    if (workspace.open_dir("uploads"))
      TRY(tree::copy(workspace, std::array{"uploads"}, volume.root(), user));
    // An image has other users, who need to read them too.
    TRY(make_owned_dir(volume.root(), "uploads", user, volume.root().status(kUpper).has_value()));
  }
  return volume.root().open_dir("uploads");
}

Result<> check_room_for_uploads(const std::string& own_workspace) {
  const sys::Dir workspace = TRY(sys::Dir::open(own_workspace));
  if (!workspace.status("uploads") || tree::is_empty_dir(workspace, "uploads")) return {};
  return sys::fail(ErrorCode::InvalidArgument,
                   "uploads would cover the project's own " + workspace.path_of("uploads"),
                   "Put the files in the project, or mount them with filesystem.mounts.");
}

Result<> give_volume_to(const disk::Volume& volume, sys::Owner user) {
  return tree::walk(volume.root(), {[&](const tree::Entry& entry) -> Result<bool> {
                      TRY(sys::check(fchownat(entry.parent.fd().get(), entry.name.c_str(), user.uid,
                                              user.gid, AT_SYMLINK_NOFOLLOW),
                                     "set the owner of", entry.path));
                      return true;
                    }});
}

}  // namespace hutch::session
