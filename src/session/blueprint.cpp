#include "session/blueprint.hpp"

#include "isolation/identity.hpp"
#include "isolation/paths.hpp"
#include "policy/validate.hpp"

namespace hutch::session {
namespace {

using isolation::Share;

/// Root mounts a directory of HUTCH_HOME here, in case init, which has none of root's capabilities,
/// cannot reach it.
Share share_from_home(const Mount& mount, sys::Owner user) {
  if (geteuid() != 0) return {mount};
  return {mount, isolation::mount_as(mount.source, user, user).value_or(sys::Fd())};
}

Share share_part(const Store& store, const disk::Volume& volume, const char* part,
                 const char* target) {
  const Mount mount{volume.root().path_of(part), target,
                    target != std::string_view(isolation::kUploads)};
  return volume.method() == disk::Method::LoopImage ? Share{mount}
                                                    : share_from_home(mount, store.user());
}

Result<std::optional<Share>> share_own_uploads(const Store& store, const disk::Volume& volume) {
  const std::string path = store.workspace() + "/uploads";
  struct stat status {};
  const bool exists = lstat(path.c_str(), &status) == 0;
  if (exists && !S_ISDIR(status.st_mode)) {
    return sys::fail(ErrorCode::InvalidArgument,
                     path + (S_ISLNK(status.st_mode) ? " is a symlink" : " is not a directory"),
                     "Make it a real directory, or remove it.");
  }
  if (volume.root().status("uploads")) {
    if (!exists) TRY(store.lend_directory(path));
    return share_part(store, volume, "uploads", isolation::kUploads);
  }
  if (!exists) return std::nullopt;
  return TRY(isolation::share_foreign({path, isolation::kUploads}, store.user()));
}

Result<isolation::Blueprint> draw_for_present_user(Store& store, const disk::Volume& volume) {
  isolation::Blueprint blueprint{TRY(store.rules())->policy()};
  std::vector<Share>& shares = blueprint.shares;
  if (store.workspace().empty()) {
    shares.push_back(share_part(store, volume, "workspace", isolation::kWorkspace));
    shares.push_back(share_part(store, volume, "uploads", isolation::kUploads));
  } else {
    shares.push_back(TRY(
        isolation::share_foreign({store.workspace(), isolation::kWorkspace, true}, store.user())));
    if (std::optional<Share> uploads = TRY(share_own_uploads(store, volume)))
      shares.push_back(*std::move(uploads));
  }
  shares.push_back(share_part(store, volume, "home", isolation::kHome));
  shares.push_back(share_part(store, volume, "tmp", isolation::kVarTmp));
  for (const Mount& mount : TRY(policy::resolve_mounts(blueprint.policy, store.home().path()))) {
    shares.push_back(TRY(isolation::share_foreign(mount, store.user())));
  }
  if (sys::Fd mount = TRY(volume.mount()))
    blueprint.volume = {{volume.root().path()}, std::move(mount)};
  blueprint.user = store.user();
  return blueprint;
}

}  // namespace

Result<isolation::Blueprint> draw_blueprint(Store& store, const disk::Volume& volume) {
  Result<isolation::Blueprint> blueprint = draw_for_present_user(store, volume);
  if (blueprint || store.is_kept()) return blueprint;
  // A directory that cannot be mapped can still be shared by running as its owner.
  const sys::Owner user = TRY(store.user_for_sharing());
  if (user == store.user()) return blueprint;
  TRY(store.become(user, volume));
  return draw_for_present_user(store, volume);
}

void add_root(isolation::Blueprint& blueprint, const rootfs::Prepared& root) {
  blueprint.root = &root;
  for (const std::string& path : root.manifest().copied)
    blueprint.copies.push_back(share_from_home({root.copy_of(path), path}, blueprint.user));
}

}  // namespace hutch::session
