#include "session/store.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <ctime>

#include "base/sys/ids.hpp"
#include "base/sys/text.hpp"
#include "base/tree/copy.hpp"
#include "isolation/namespaces/layout.hpp"
#include "isolation/namespaces/share.hpp"
#include "policy/document.hpp"
#include "policy/validate.hpp"

namespace hutch::session {
namespace {

constexpr const char* kSessionRecord = "session";
constexpr const char* kPolicyFile = "policy.toml";
constexpr std::uint64_t kSessionFormat = 1;

sys::Failure no_such_session(const std::string& id) {
  return sys::fail(ErrorCode::SessionNotFound, "there is no session " + sys::quoted(id),
                   "`hutch session list` shows the sessions.");
}

sys::Failure damaged(const std::string& id, const std::string& why) {
  return sys::fail(ErrorCode::SessionDamaged,
                   "the session " + sys::quoted(id) + " is damaged: " + why);
}

Result<> make_owned_dir(const sys::Dir& parent, const char* name, sys::Owner user) {
  const Result<> made = parent.make_dir(name, 0700);
  if (!made) return made.error().system_error == EEXIST ? Result<>() : made;
  if (user == sys::Owner{geteuid(), getegid()}) return {};
  return sys::check(fchownat(parent.fd().get(), name, user.uid, user.gid, AT_SYMLINK_NOFOLLOW),
                    "set the owner of", parent.path_of(name));
}

audit::PolicySet policy_event(Policy policy, std::vector<std::string> differences) {
  using enum audit::PolicySet::Reason;
  for (auto& variable : policy.environment) variable.second.clear();
  return {differences.empty() ? Created : Tightened, policy.to_toml(), std::move(differences)};
}

std::optional<std::uint64_t> number_in(std::string_view record, const char* key) {
  return sys::to_integer(sys::field(sys::without_bom(record), key).value_or(""));
}

Result<std::set<uid_t>> kept_users(const Home& home) {
  const sys::Dir sessions = TRY(home.sessions());
  std::set<uid_t> uids;
  for (const sys::Dir::Entry& entry : TRY(sessions.entries())) {
    const std::string record = sessions.read(entry.name + "/" + kSessionRecord).value_or("");
    if (const auto uid = number_in(record, "user")) uids.insert(*uid);
  }
  return uids;
}

/// An ordinary user's session looks like this from a container in which that user is root.
bool has_roots_files(const sys::Dir& session) {
  const Result<struct stat> home =
      session.open_dir(kData).and_then([](const sys::Dir& data) { return data.status("home"); });
  return home && home->st_uid == 0;
}

}  // namespace

Result<std::shared_ptr<Store>> Store::begin(const Host& host, const Policy& policy, bool kept) {
  std::shared_ptr<Store> store(new Store(host, TRY(Home::open(host))));
  store->rules_ = TRY(sandbox::Rules::of(policy, store->home_.path()));
  TRY(policy::resolve_mounts(store->rules_->policy(), store->home_.path()));
  const KeptUsers list_kept = [&] { return kept_users(store->home_); };
  ChosenUser chosen = TRY(choose_user(store->home_, kept ? list_kept : nullptr));
  store->user_ = chosen.user;
  store->user_reservation_ = std::move(chosen.reservation);
  store->created_ = std::time(nullptr);
  store->scratch_.emplace(TRY(Scratch::make(store->home_)));
  return store;
}

Result<std::shared_ptr<Store>> Store::temporary(const Host& host, const Policy& policy,
                                                const std::string& workspace) {
  std::shared_ptr<Store> store = TRY(begin(host, policy, false));
  if (!workspace.empty()) TRY(store->choose_workspace(workspace, policy.limits));
  TRY(store->make_volume(store->dir(), policy.limits, {}));
  return store;
}

Result<> Store::choose_workspace(const std::string& workspace, const Limits& limits) {
  const Result<sys::Fd> dir = sys::Fd::open(workspace, O_PATH | O_DIRECTORY);
  if (!dir) return sys::fail(ErrorCode::InvalidArgument, "the workspace: " + dir.error().message);
  workspace_ = TRY(sys::read_link(dir->proc_path()));
  TRY(policy::check_source(workspace_, true, home_.path()));
  if (limits.disk && limits.disk_enforcement == DiskEnforcement::Hard) {
    return sys::fail(
        ErrorCode::InvalidArgument, "a hard limits.disk cannot be put on a directory of your own",
        "Use a kept or throwaway session, or set limits.disk_enforcement = \"watchdog\".");
  }
  return {};
}

Result<std::shared_ptr<Store>> Store::create(const Host& host, const std::string& id,
                                             const Policy& policy,
                                             const audit::SessionEvent& origin,
                                             const Filler& fill) {
  TRY(check_name("session ID", id));
  const std::shared_ptr<Store> draft = TRY(begin(host, policy, true));
  const sys::Dir sessions = TRY(draft->home_.sessions());
  if (sessions.status(id)) {
    return sys::fail(ErrorCode::SessionExists,
                     "the session " + sys::quoted(id) + " exists already");
  }
  draft->user_ = TRY(draft->user_for_sharing());
  TRY(draft->make_volume(draft->dir(), policy.limits, fill));
  TRY(draft->record(origin));
  TRY(draft->record(policy_event(policy, {})));
  TRY(draft->dir().replace_file(kPolicyFile, policy.to_toml()));
  TRY(draft->write_record());
  TRY(draft->scratch_->keep_as(sessions, id));
  return open(host, id);
}

Result<std::shared_ptr<Store>> Store::open(const Host& host, const std::string& id) {
  TRY(check_name("session ID", id));
  std::shared_ptr<Store> store(new Store(host, TRY(Home::open(host))));
  Result<sys::Dir> dir = TRY(store->home_.sessions()).open_dir(id);
  if (!dir && dir.error().system_error == ENOENT) return no_such_session(id);
  store->dir_ = TRY(std::move(dir));
  store->id_ = id;
  TRY(store->read_record());
  return store;
}

Result<> Store::write_record() const {
  std::string text = "format " + std::to_string(kSessionFormat) + "\nuser " +
                     std::to_string(user_.uid) + "\ncreated " + std::to_string(created_) + "\n";
  if (geteuid() == 0 && user_.gid != user_.uid) text += "group " + std::to_string(user_.gid) + "\n";
  return dir().replace_file(kSessionRecord, text);
}

Result<> Store::read_record() {
  const Result<std::string> text = dir_.read(kSessionRecord);
  if (!text)
    return check_exists().and_then([&] { return Result<>(damaged(id_, text.error().message)); });
  const auto number = [&](const char* key) { return number_in(*text, key); };
  if (number("format") > kSessionFormat) {
    return sys::fail(ErrorCode::SessionDamaged,
                     "the session " + sys::quoted(id_) + " has a newer format",
                     "Open it with the release of hutch that made it, or a later one.");
  }
  if (!number("format") || !number("user") || !number("created"))
    return damaged(id_, "its record is unreadable");
  const auto uid = static_cast<uid_t>(number("user").value_or(0));
  user_ = {uid, static_cast<gid_t>(number("group").value_or(uid))};
  const sys::UserNamespace space = TRY(sys::UserNamespace::current());
  if (uid == 0 && geteuid() == 0 && !space.uids.contains(0))
    return damaged(id_, "its user is root");
  if (space.uids.contains(0) && has_roots_files(dir_)) user_ = {0, getegid()};
  // Its record and its audit log can be read even if its files cannot.
  user_problem_ = resume_user(space, id_, user_).map([&](sys::Owner user) { user_ = user; });
  created_ = static_cast<std::int64_t>(number("created").value_or(0));
  return {};
}

Result<> Store::check_exists() const {
  if (!is_kept()) return {};
  const Result<struct stat> named = TRY(home_.sessions()).status(id_);
  if (named && named->st_ino == TRY(dir_.fd().status()).st_ino) return {};
  return no_such_session(id_);
}

Result<sys::Fd> Store::lock_policy() const { return lock_file("policy.lock", LOCK_EX); }

Result<sys::Fd> Store::lock_file(const char* name, int operation) const {
  TRY(check_exists());
  sys::Fd file = TRY(dir().open_file(name, O_RDWR | O_CREAT));
  TRY(sys::check(sys::retry([&] { return flock(file.get(), operation); }), "lock", dir().path()));
  TRY(check_exists());
  return file;
}

Result<std::shared_ptr<const sandbox::Rules>> Store::rules() {
  const std::scoped_lock lock(mutex_);
  if (!is_kept() || (policy_file_ && TRY(policy_file_.status()).st_nlink > 0)) return rules_;
  TRY(check_exists());
  Result<sys::Fd> file = dir_.open_file(kPolicyFile, O_RDONLY);
  if (!file) return damaged(id_, file.error().message);
  const Result<Policy> policy =
      Policy::parse(TRY(sys::read_all(file->get(), kPolicyFile, policy::kMaxDocument)));
  if (!policy) return damaged(id_, std::string(kPolicyFile) + ": " + policy.error().message);
  rules_ = TRY(sandbox::Rules::of(*policy, home_.path()));
  policy_file_ = *std::move(file);
  return rules_;
}

Result<> Store::set_policy(const Policy& policy, std::vector<std::string> differences) {
  auto rules = TRY(sandbox::Rules::of(policy, home_.path()));
  TRY(record(policy_event(policy, std::move(differences))));
  if (is_kept()) TRY(dir_.replace_file(kPolicyFile, policy.to_toml()));
  const std::scoped_lock lock(mutex_);
  rules_ = std::move(rules);
  policy_file_.close();
  return {};
}

Result<std::uint64_t> Store::record(const audit::Event& event, const Environment& more) {
  if (once_) return 0;
  std::vector<std::string> secrets;
  const auto current = TRY(rules());
  for (const Environment* variables : {&current->policy().environment, &more}) {
    for (const auto& [name, value] : *variables) secrets.push_back(value);
  }
  {
    const std::scoped_lock lock(mutex_);
    if (!log_) log_.emplace(TRY(audit::Log::open(dir())));
  }
  return log_->append(event, secrets);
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
  for (const std::string_view part : kParts) {
    // With the caller's workspace, there are uploads only if some are given.
    if (workspace_.empty() || part == "home" || part == "tmp")
      TRY(make_owned_dir(root, part.data(), user_));
  }
  if (workspace_.empty()) {
    tree::Cursor workspace(root, W_OK | X_OK);
    TRY(workspace.descend("workspace"));
    if (fill && !tree::is_empty_dir(workspace.dir(), "uploads"))
      TRY(tree::remove(workspace.dir(), "uploads"));
    TRY(make_owned_dir(workspace.dir(), "uploads", user_));
  }
  if (!fill) return volume;
  TRY(volume.check_fits());
  TRY(sys::check(syncfs(root.fd().get()), "write", root.path()));
  return volume;
}

Result<sys::Dir> Store::uploads(const disk::Volume& volume) const {
  if (!workspace_.empty() && !volume.root().status("uploads")) {
    const sys::Dir workspace = TRY(sys::Dir::open(workspace_));
    if (workspace.open_dir("uploads"))
      TRY(tree::copy(workspace, std::array{"uploads"}, volume.root(), user_));
    TRY(make_owned_dir(volume.root(), "uploads", user_));
  }
  return volume.root().open_dir("uploads");
}

Result<sys::Owner> Store::user_for_sharing() {
  std::vector<Mount> mounts = TRY(policy::resolve_mounts(TRY(rules())->policy(), home_.path()));
  if (!workspace_.empty()) mounts.insert(mounts.begin(), {workspace_, sandbox::kWorkspace, true});
  return sandbox::user_for_sharing(mounts, user_);
}

Result<> Store::become(sys::Owner user, const disk::Volume& volume) {
  user_ = user;
  return tree::walk(volume.root(), {[&](const tree::Entry& entry) -> Result<bool> {
                      TRY(sys::check(fchownat(entry.parent.fd().get(), entry.name.c_str(), user.uid,
                                              user.gid, AT_SYMLINK_NOFOLLOW),
                                     "set the owner of", entry.path));
                      return true;
                    }});
}

}  // namespace hutch::session
