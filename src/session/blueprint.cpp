#include "session/blueprint.hpp"

#include "base/sys/transient.hpp"
#include "base/wire/plan.hpp"
#include "isolation/host.hpp"
#include "isolation/identity.hpp"
#include "isolation/paths.hpp"
#include "policy/validate.hpp"
#include "session/placeholders.hpp"

namespace hutch::session {
namespace {

using isolation::Share;
using isolation::share_own;

Share share_part(const Store& store, const disk::Volume& volume, const char* part,
                 const char* target) {
  const Mount mount{volume.root().path_of(part), target,
                    target != std::string_view(isolation::kUploads)};
  return volume.method() == disk::Method::LoopImage ? Share{mount} : share_own(mount, store.user());
}

/// On an image, the directory's owner becomes the image's user.
Result<Share> share_callers(Store& store, const Mount& mount) {
  const std::optional<BaseImage>& image = store.image();
  if (!image) return isolation::share_foreign(mount, store.user());
  const bool has_users = image->record.has_system && image->method.ids.has_range;
  const auto rules = TRY(store.rules());
  Result<Share> share =
      has_users ? isolation::share_foreign(
                      mount, image->method.layering().stored(rules->image->owner), store.user())
                : isolation::share_foreign(mount, store.user());
  if (!share && share.error().code == ErrorCode::HostNotReady && mount.writable) {
    share.error().hint =
        "A session on an image cannot run as the directory's owner. Copy the files in with `hutch "
        "files put`. Or give hutch CAP_SYS_ADMIN, and keep the directory on ext4, XFS or Btrfs.";
  }
  return share;
}

Result<std::optional<Share>> share_own_uploads(Store& store, const disk::Volume& volume,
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
  return TRY(share_callers(store, {path, isolation::kUploads}));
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

Result<isolation::Layers> layers_for(const Store& store, const BaseImage& image,
                                     const disk::Volume& volume) {
  const sys::Dir& root = volume.root();
  isolation::Layers layers{image.layer_paths(), !store.is_kept()};
  layers.directories.insert(layers.directories.begin(),
                            {root.path_of(kUpper), root.path_of(kOverlayWork)});
  // The kernel leaves a mark in a temporary overlay, and refuses to mount one that has it.
  if (layers.is_temporary && !tree::is_empty_dir(root, kOverlayWork)) {
    const sys::Dir work = TRY(root.open_dir(kOverlayWork));
    TRY(store.with_rights([&] { return tree::remove(work, "work"); }));
  }
  if (!image.method.mounts_as_root) return layers;
  std::optional<Share> loop;
  if (sys::Fd mount = TRY(volume.mount())) loop = {{root.path()}, std::move(mount)};
  TRY(layers.mount_as_root(loop));
  return layers;
}

Result<Share> share_enter(const Store& store) {
  const std::string enter =
      TRY(sys::real_path(TRY(isolation::helper_program(store.host(), "hutch-enter"))));
  return share_own({enter, wire::kEnter}, store.user());
}

Result<isolation::RootInside> root_inside_for(const Store& store, const BaseImage& image,
                                              sys::Owner owner) {
  const sys::IdMap& ids = image.method.ids;
  Share enter = TRY(share_enter(store));
  return isolation::RootInside{ids, ids.has_range ? owner : sys::Owner(), std::move(enter)};
}

Result<isolation::Blueprint> draw_for_present_user(Store& store, const disk::Volume& volume,
                                                   const Lender& lend) {
  const auto rules = TRY(store.rules());
  isolation::Blueprint blueprint{rules->policy()};
  blueprint.project_path = rules->project_path;
  std::vector<Share>& shares = blueprint.shares;
  if (store.workspace().empty()) {
    if (!store.image())
      shares.push_back(share_part(store, volume, "workspace", isolation::kWorkspace));
    shares.push_back(share_part(store, volume, "uploads", isolation::kUploads));
  } else {
    shares.push_back(TRY(share_callers(store, {store.workspace(), isolation::kWorkspace, true})));
    if (std::optional<Share> uploads =
            TRY(share_own_uploads(store, volume, blueprint.policy.profile, lend)))
      shares.push_back(*std::move(uploads));
  }
  if (!store.image()) {
    shares.push_back(share_part(store, volume, "home", rules->home().c_str()));
    shares.push_back(share_part(store, volume, "tmp", isolation::kVarTmp));
  }
  for (const Mount& mount : TRY(policy::resolve_mounts(blueprint.policy, store.home().path()))) {
    shares.push_back(TRY(share_callers(store, mount)));
  }
  if (sys::Fd mount = TRY(volume.mount()))
    blueprint.volume = {{volume.root().path()}, std::move(mount)};
  blueprint.guards = TRY(guards_for(store, volume, blueprint.policy, lend));
  blueprint.user = store.user();
  blueprint.is_for_one_command = !store.outlives_command();
  if (const std::optional<BaseImage>& image = store.image()) {
    blueprint.layers = TRY(layers_for(store, *image, volume));
    if (rules->image)
      blueprint.root_inside = TRY(root_inside_for(store, *image, rules->image->owner));
  }
  if (!rules->image && !blueprint.policy.filesystem.account.empty())
    shares.push_back(TRY(share_enter(store)));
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
    blueprint.copies.push_back(share_own({root.copy_of(path), path}, blueprint.user));
}

}  // namespace hutch::session
