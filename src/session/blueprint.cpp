#include "session/blueprint.hpp"

#include "base/sys/transient.hpp"
#include "isolation/identity.hpp"
#include "isolation/paths.hpp"
#include "policy/validate.hpp"
#include "session/placeholders.hpp"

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

Result<std::optional<Share>> share_own_uploads(const Store& store, const disk::Volume& volume,
                                               Profile profile, const Lender& lend) {
  const std::string path = store.workspace() + "/uploads";
  const bool has_uploads = volume.root().status("uploads").has_value();
  if (profile == Profile::Coding && !has_uploads) return std::nullopt;
  if (profile == Profile::Coding) TRY(check_room_for_uploads(store.workspace()));
  struct stat status {};
  const bool exists = lstat(path.c_str(), &status) == 0 && !is_placeholder(status);
  if (exists && !S_ISDIR(status.st_mode)) {
    return sys::fail(ErrorCode::InvalidArgument,
                     path + (S_ISLNK(status.st_mode) ? " is a symlink" : " is not a directory"),
                     "Make it a real directory, or remove it.");
  }
  if (has_uploads) {
    if (!exists) TRY(lend(path, {}));
    return share_part(store, volume, "uploads", isolation::kUploads);
  }
  if (!exists) return std::nullopt;
  return TRY(isolation::share_foreign({path, isolation::kUploads}, store.user()));
}

/// A kept session's directory may have been moved, or swapped for a symlink, since it was chosen.
Result<> check_workspace_is_there(const Store& store) {
  const Result<std::string> now = resolve_workspace(store.workspace());
  if (now == store.workspace()) return {};
  if (!now && sys::is_transient(now.error())) return sys::Failure(now.error());
  return sys::fail(ErrorCode::NotFound,
                   "the session's workspace " + store.workspace() + " is no longer a directory",
                   "Put it back, or make a new session on its new path.");
}

Result<std::vector<isolation::Guard>> guards_for(const Store& store, const disk::Volume& volume,
                                                 const Policy& policy, const Lender& lend) {
  const bool is_own = !store.workspace().empty();
  if (policy.filesystem.protect.empty() && policy.filesystem.hide.empty() &&
      !(is_own && policy.profile == Profile::Coding)) {
    return {};
  }
  if (is_own) return plan_guards(policy, TRY(sys::Dir::open(store.workspace())), lend);
  return plan_guards(policy, TRY(volume.root().open_dir("workspace")), {});
}

Result<isolation::Blueprint> draw_for_present_user(Store& store, const disk::Volume& volume,
                                                   const Lender& lend) {
  const auto rules = TRY(store.rules());
  isolation::Blueprint blueprint{rules->policy()};
  if (rules->start_directory != isolation::kWorkspace)
    blueprint.project_path = rules->start_directory;
  std::vector<Share>& shares = blueprint.shares;
  if (store.workspace().empty()) {
    shares.push_back(share_part(store, volume, "workspace", isolation::kWorkspace));
    shares.push_back(share_part(store, volume, "uploads", isolation::kUploads));
  } else {
    shares.push_back(TRY(
        isolation::share_foreign({store.workspace(), isolation::kWorkspace, true}, store.user())));
    if (std::optional<Share> uploads =
            TRY(share_own_uploads(store, volume, blueprint.policy.profile, lend)))
      shares.push_back(*std::move(uploads));
  }
  shares.push_back(share_part(store, volume, "home", isolation::kHome));
  shares.push_back(share_part(store, volume, "tmp", isolation::kVarTmp));
  for (const Mount& mount : TRY(policy::resolve_mounts(blueprint.policy, store.home().path()))) {
    shares.push_back(TRY(isolation::share_foreign(mount, store.user())));
  }
  if (sys::Fd mount = TRY(volume.mount()))
    blueprint.volume = {{volume.root().path()}, std::move(mount)};
  blueprint.guards = TRY(guards_for(store, volume, blueprint.policy, lend));
  blueprint.user = store.user();
  return blueprint;
}

}  // namespace

Result<isolation::Blueprint> draw_blueprint(Store& store, const disk::Volume& volume,
                                            const Lender& lend) {
  if (store.is_kept() && !store.workspace().empty()) TRY(check_workspace_is_there(store));
  Result<isolation::Blueprint> blueprint = draw_for_present_user(store, volume, lend);
  if (blueprint || store.is_kept()) return blueprint;
  // A directory that cannot be mapped can still be shared by running as its owner.
  const sys::Owner user = TRY(store.user_for_sharing());
  if (user == store.user()) return blueprint;
  TRY(store.become(user, volume));
  return draw_for_present_user(store, volume, lend);
}

void add_root(isolation::Blueprint& blueprint, const rootfs::Prepared& root) {
  blueprint.root = &root;
  for (const std::string& path : root.manifest().copied)
    blueprint.copies.push_back(share_from_home({root.copy_of(path), path}, blueprint.user));
}

}  // namespace hutch::session
