#include "session/store.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <ctime>

#include "base/sys/ids.hpp"
#include "base/sys/text.hpp"
#include "base/sys/timed_lock.hpp"
#include "base/sys/transient.hpp"
#include "isolation/paths.hpp"
#include "isolation/share.hpp"
#include "policy/validate.hpp"
#include "session/journal.hpp"
#include "session/session_record.hpp"

namespace hutch::session {
namespace {

/// An ordinary user's session looks like this from a container in which that user is root.
Result<bool> has_roots_files(const sys::Dir& session) {
  const Result<struct stat> home =
      session.open_dir(kData).and_then([](const sys::Dir& data) { return data.status("home"); });
  if (!home && sys::is_transient(home.error())) return sys::Failure(home.error());
  return home && home->st_uid == 0;
}

}  // namespace

Result<> check_can_cap_own_workspace(const Limits& limits) {
  if (!limits.disk || limits.disk_enforcement != DiskEnforcement::Hard) return {};
  return sys::fail(
      ErrorCode::InvalidArgument, "a hard limits.disk cannot be put on a directory of your own",
      "Let the session have its own workspace, or set limits.disk_enforcement = \"watchdog\".");
}

Result<std::string> resolve_workspace(const std::string& workspace) {
  const Result<sys::Fd> dir = sys::Fd::open(workspace, O_PATH | O_DIRECTORY);
  if (!dir && sys::is_transient(dir.error())) return sys::Failure(dir.error());
  if (!dir) return sys::fail(ErrorCode::InvalidArgument, "the workspace: " + dir.error().message);
  return sys::read_link(dir->proc_path());
}

Result<std::shared_ptr<Store>> Store::begin(const Host& host, const Policy& policy, bool kept,
                                            const std::string& workspace) {
  Home home = TRY(Home::open(host));
  std::shared_ptr<Store> store(new Store(host, std::move(home)));
  if (!workspace.empty()) {
    store->workspace_ = TRY(resolve_workspace(workspace));
    TRY(policy::check_source(store->workspace_, true, store->home_.path()));
    TRY(check_can_cap_own_workspace(policy.limits));
  }
  store->lasts_ = kept;
  store->created_ = std::time(nullptr);
  store->scratch_.emplace(TRY(Scratch::make(store->home_)));
  if (const std::string& name = policy.filesystem.image; !name.empty())
    store->image_ = TRY(BaseImage::pin(store->home_.host(), name, store->dir()));
  store->rules_ = TRY(store->rules_for(policy));
  TRY(policy::resolve_mounts(store->rules_->policy(), store->home_.path()));
  if (store->image_) {
    store->user_ = store->image_->method.ids.root;
    if (geteuid() == 0)
      TRY(resume_user(TRY(sys::UserNamespace::current()), policy.filesystem.image, store->user_));
    return store;
  }
  const KeptUsers list_kept = [&] { return recorded_users(store->home_); };
  ChosenUser chosen = TRY(choose_user(store->home_, kept ? list_kept : nullptr));
  store->user_ = chosen.user;
  store->user_reservation_ = std::move(chosen.reservation);
  return store;
}

Result<std::shared_ptr<Store>> Store::temporary(const Host& host, const Policy& policy,
                                                const std::string& workspace, const Filler& fill) {
  std::shared_ptr<Store> store = TRY(begin(host, policy, false, workspace));
  TRY(store->make_volume(store->dir(), policy.limits, fill));
  return store;
}

Result<std::shared_ptr<Store>> Store::create(const Host& host, const std::string& id,
                                             const Policy& policy,
                                             const audit::SessionEvent& origin, const Filler& fill,
                                             const std::string& workspace,
                                             const Furnisher& furnish) {
  TRY(check_id(id));
  const std::shared_ptr<Store> draft = TRY(begin(host, policy, true, workspace));
  const sys::Dir sessions = TRY(draft->home_.sessions());
  if (sessions.status(id)) {
    return sys::fail(ErrorCode::SessionExists,
                     "the session " + sys::quoted(id) + " exists already");
  }
  const NewFiles files = TRY(draft->lay_out_kept(policy, fill));
  if (furnish) TRY(furnish(*draft));
  return draft->publish(id, origin, files);
}

Result<NewFiles> Store::lay_out_kept(const Policy& policy, const Filler& fill) {
  user_ = TRY(user_for_sharing());
  NewFiles files(dir());
  TRY(PolicyFile::write(files, policy));
  TRY(write_record(files));
  TRY(make_volume(dir(), policy.limits, fill));
  return files;
}

Result<> Store::write_record(NewFiles& files) const {
  return SessionRecord{user_, created_, workspace_, image_.has_value()}.write(files);
}

Result<std::shared_ptr<Store>> Store::publish(const std::string& id,
                                              const audit::SessionEvent& origin,
                                              const NewFiles& files) {
  TRY(record(origin));
  TRY(record(policy_event(rules_->stated, audit::PolicySet::Reason::Created, {})));
  TRY(files.sync());
  TRY(scratch_->keep_as(TRY(home_.sessions()), id));
  return open(host_, id);
}

Result<std::shared_ptr<Store>> Store::open(const Host& host, const std::string& id) {
  TRY(check_id(id));
  Home home = TRY(Home::open(host));
  std::shared_ptr<Store> store(new Store(host, std::move(home)));
  Result<sys::Dir> dir = TRY(store->home_.sessions()).open_dir(id);
  if (!dir && dir.error().system_error == ENOENT) return no_such_session(id);
  store->dir_ = TRY(std::move(dir));
  store->id_ = id;
  TRY(store->read_record());
  return store;
}

Result<> Store::read_record() {
  const Result<SessionRecord> record = SessionRecord::read(dir_, id_);
  if (!record) {
    TRY(check_exists());
    return sys::Failure(record.error());
  }
  user_ = record->user;
  created_ = record->created;
  workspace_ = record->workspace;
  if (record->has_image) {
    Result<BaseImage> image = BaseImage::of(home_.host(), dir_);
    if (!image) TRY(check_exists());
    if (!image && image.error().code == ErrorCode::HostNotReady) return sys::Failure(image.error());
    if (!image) return unreadable_session(id_, image.error());
    image_ = *std::move(image);
    user_ = image_->method.ids.root;
  }
  const sys::UserNamespace space = TRY(sys::UserNamespace::current());
  if (user_.uid == 0 && geteuid() == 0 && !space.uids.contains(0))
    return damaged_session(id_, "its user is root");
  if (space.uids.contains(0) && TRY(has_roots_files(dir_))) user_ = {0, getegid()};
  // Its record and its audit log can be read even if its files cannot.
  user_problem_ = resume_user(space, id_, user_).map([&](sys::Owner user) { user_ = user; });
  if (!user_problem_ && sys::is_transient(user_problem_.error())) return user_problem_;
  return {};
}

Result<> Store::check_exists() const {
  if (!is_kept() || is_draft_in_keeper()) return {};
  const Result<struct stat> named = home_.session_status(id_);
  if (!named && named.error().system_error != ENOENT) return sys::Failure(named.error());
  if (named && named->st_ino == TRY(dir_.fd().status()).st_ino) return {};
  return no_such_session(id_);
}

Result<sys::Fd> Store::lock_policy() const { return lock_file("policy.lock", LOCK_EX); }

Result<sys::Fd> Store::lock_file(const char* name, int operation) const {
  TRY(check_exists());
  Result<sys::Fd> file = dir().open_file(name, O_RDWR | O_CREAT);
  if (file)
    TRY(sys::lock_in_time(*file, operation, dir().path_of(name), [&] { return check_exists(); }));
  TRY(check_exists());
  return file;
}

Result<tree::Space> Store::measure(const sys::Dir& files) const {
  tree::Space space;
  TRY(with_rights([&] { return tree::measure(files).map([&](tree::Space all) { space = all; }); }));
  return space;
}

Result<tree::Space> Store::used_in(const disk::Volume& volume) const {
  return volume.is_hard() ? volume.used() : measure(volume.root());
}

Result<std::shared_ptr<const isolation::Rules>> Store::rules_for(const Policy& policy) const {
  return isolation::Rules::of(
      policy, home_.path(), workspace_,
      image_ ? TRY(image_->settings(policy.filesystem.account)) : std::nullopt);
}

Result<std::shared_ptr<const isolation::Rules>> Store::rules() {
  const std::scoped_lock lock(mutex_);
  if (!is_kept() || TRY(policy_file_.is_current(dir_))) return rules_;
  PolicyFile file;
  const Result<Policy> policy = file.read(dir_, id_);
  // A session that is being deleted has lost its files, and is not damaged.
  TRY(check_exists());
  if (!policy) return sys::Failure(policy.error());
  if (policy->filesystem.image != (image_ ? image_->record.name : ""))
    return damaged_session(id_, "its policy names an image that it was not made from");
  rules_ = TRY(rules_for(*policy));
  policy_file_ = std::move(file);
  return rules_;
}

Result<Policy> Store::stated_policy() {
  const auto current = rules();
  if (current) return (*current)->stated;
  if (current.error().code != ErrorCode::InvalidPolicy) return sys::Failure(current.error());
  return PolicyFile().read(dir_, id_);
}

Result<> Store::set_policy(const Policy& policy, const audit::PolicySet& event) {
  auto rules = TRY(rules_for(policy));
  TRY(record(event));
  if (is_kept()) {
    const Result<> written = PolicyFile::write(dir_, policy);
    TRY(check_exists());
    TRY(written);
  }
  const std::scoped_lock lock(mutex_);
  rules_ = std::move(rules);
  policy_file_ = {};
  return {};
}

Result<std::uint64_t> Store::record(const audit::Event& event, const Environment& more) {
  if (once_) return 0;
  const auto current = rules();
  Result<std::uint64_t> number = current ? write_journal(dir(), (*current)->policy(), event, more)
                                         : write_journal(dir(), TRY(stated_policy()), event, more);
  if (!number) TRY(check_exists());
  return number;
}

Result<disk::Volume> Store::volume() const {
  TRY(check_exists());
  TRY(check_user());
  return disk::Volume::open(home_.path(), dir(), kData);
}

Result<disk::Volume> Store::make_volume(const sys::Dir& parent, const Limits& limits,
                                        const Filler& fill) const {
  TRY(check_user());
  disk::Volume volume = TRY(disk::Volume::create(home_.path(), parent, kData, limits));
  const sys::Dir& root = volume.root();
  if (fill) TRY(fill(root, user_));
  if (image_ && !fill) TRY(image_->bring_uploads(root));
  const bool is_filled = fill || (image_ && root.status("uploads"));
  TRY(image_ ? lay_out_layered_volume(root, user_, workspace_)
             : lay_out_volume(root, user_, workspace_, is_filled));
  if (is_filled && limits.disk) TRY(with_rights([&] { return volume.check_fits(); }));
  // A write to a volume with a hard cap can still fail when it reaches the host's disk.
  if (is_filled && (lasts_ || volume.is_hard()))
    TRY(sys::check(syncfs(root.fd().get()), "write", root.path()));
  return volume;
}

Result<sys::Dir> Store::uploads(const disk::Volume& volume) const {
  return open_uploads(volume, user_, workspace_);
}

Result<sys::Owner> Store::user_for_sharing() {
  if (image_) return user_;
  std::vector<Mount> mounts = TRY(policy::resolve_mounts(TRY(rules())->policy(), home_.path()));
  if (!workspace_.empty()) mounts.insert(mounts.begin(), {workspace_, isolation::kWorkspace, true});
  return isolation::user_for_sharing(mounts, user_);
}

Result<> Store::become(sys::Owner user, const disk::Volume& volume) {
  user_ = user;
  return give_volume_to(volume, user);
}

}  // namespace hutch::session
