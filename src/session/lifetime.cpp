// Making, finding and removing sessions, and starting and stopping their sandboxes.

#include <fcntl.h>
#include <sys/file.h>

#include <ctime>

#include "audit/format.hpp"
#include "base/sys/text.hpp"
#include "base/sys/timed_lock.hpp"
#include "isolation/backends/backends.hpp"
#include "policy/keys.hpp"
#include "session/labels.hpp"
#include "session/pausing.hpp"
#include "session/state.hpp"

namespace hutch {
namespace {

using session::Store;

Result<SessionInfo> info_of(const Store& store) {
  TRY(store.check_exists());
  const Result<struct stat> log = store.dir().status(audit::kLogFile);
  const bool running = TRY(session::find_keeper(store.dir())).has_value();
  SessionInfo info{store.id(), store.created(), log ? log->st_mtime : store.created(), running};
  info.paused = running && session::has_paused_mark(store);
  info.labels = TRY(session::read_labels(store));
  return info;
}

/// It has just been deleted, or is some other file that was put among the sessions.
bool is_not_a_session(const Error& error) {
  return error.code == ErrorCode::SessionNotFound || error.code == ErrorCode::InvalidArgument ||
         error.system_error == ENOTDIR || error.system_error == ELOOP;
}

/// It need not be whole: a damaged session can be deleted too. A transfer that is under way gets a
/// moment to end, and otherwise fails. With `is_due`, the session stays if there is a transfer or
/// if that says no. Says whether this call removed the session.
Result<bool> remove_session(const session::Home& home, const std::string& id,
                            const std::function<bool()>& is_due = {}) {
  const sys::Dir sessions = TRY(home.sessions());
  const Result<sys::Dir> dir = sessions.open_dir(id);
  if (!dir)
    return dir.error().system_error == ENOENT ? Result<bool>(false) : sys::Failure(dir.error());
  const ino_t inode = TRY(dir->fd().status()).st_ino;
  const auto is_there = [&] {
    return sessions.status(id).value_or((struct stat){}).st_ino == inode;
  };
  Result<bool> removed = [&]() -> Result<bool> {
    const sys::Fd files = TRY(dir->open_file(session::kFilesLock, O_RDWR | O_CREAT));
    const bool quiet =
        sys::lock_in_time(
            files, LOCK_EX, id, [] { return Result<>(); }, std::chrono::seconds(is_due ? 0 : 1))
            .has_value();
    if (is_due && !(quiet && is_due())) return false;
    const session::HeldStopped held = TRY(session::HeldStopped::take(*dir));
    if (!is_there()) return false;
    TRY(TRY(session::Scratch::seize(home, sessions, id)).remove());
    return true;
  }();
  // Another process may have removed it first.
  return removed || removed.error().system_error != ENOENT || is_there() ? removed : false;
}

Result<> check_has_policy(const Session& session, const Policy& policy) {
  const std::vector<std::string> differences = policy::differences(TRY(session.policy()), policy);
  if (differences.empty()) return {};
  return sys::fail(ErrorCode::PolicyConflict,
                   "the session " + sys::quoted(session.id()) + " has another policy (" +
                       sys::join(differences, "; ") + ")",
                   "Leave the policy out to keep the session's own. To replace it, use `hutch "
                   "session set-policy " +
                       session.id() + " -p FILE`, or set_policy in a program.");
}

}  // namespace

Result<Session> Session::temporary(const Host& host, const Policy& policy,
                                   const std::filesystem::path& workspace) {
  // Its name is part of a pool's, so it has to exist first.
  if (host.total_memory || host.total_pids) TRY(session::Home::open(host));
  auto begun = TRY(isolation::begin_machine(host));
  return Session(
      std::make_shared<State>(TRY(Store::temporary(host, policy, workspace)), std::move(begun)));
}

Result<Session> Session::single_use(const Host& host, const Policy& policy,
                                    const std::filesystem::path& workspace) {
  Session session = TRY(temporary(host, policy, workspace));
  session.state_->store().use_once();
  return session;
}

Result<Session> Session::create(const Host& host, const std::string& id, const Policy& policy) {
  return Session(std::make_shared<State>(TRY(Store::create(host, id, policy, {}))));
}

Result<Session> Session::in_directory(const Host& host, const std::string& id,
                                      const std::filesystem::path& workspace,
                                      const std::optional<Policy>& policy) {
  const std::string path = TRY(session::resolve_workspace(workspace));
  if (const auto found = open(host, id);
      !found && found.error().code == ErrorCode::SessionNotFound) {
    const auto made = Store::create(host, id, policy.value_or(Policy()), {}, {}, path);
    if (!made && made.error().code != ErrorCode::SessionExists) return sys::Failure(made.error());
  }
  Session session = TRY(open(host, id));
  const std::string& has = session.state_->store().workspace();
  if (has != path) {
    return sys::fail(ErrorCode::PolicyConflict,
                     "the session " + sys::quoted(id) + " works in " +
                         (has.empty() ? "a workspace of its own" : has),
                     "A session's workspace is fixed. Use a new ID for this directory.");
  }
  if (policy) TRY(check_has_policy(session, *policy));
  return session;
}

Result<Session> Session::open(const Host& host, const std::string& id) {
  return Session(std::make_shared<State>(TRY(Store::open(host, id))));
}

Result<Session> Session::open_or_create(const Host& host, const std::string& id,
                                        const std::optional<Policy>& policy) {
  Result<Session> session = open(host, id);
  if (!session && session.error().code == ErrorCode::SessionNotFound) {
    session = create(host, id, policy.value_or(Policy()));
    if (!session && session.error().code == ErrorCode::SessionExists) session = open(host, id);
  }
  if (session && policy) TRY(check_has_policy(*session, *policy));
  return session;
}

Result<std::vector<SessionInfo>> Session::list(const Host& host) {
  std::vector<SessionInfo> infos;
  for (const sys::Dir::Entry& entry :
       TRY(TRY(TRY(session::Home::open(host)).sessions()).entries())) {
    const auto info =
        Store::open(host, entry.name).and_then([](const auto& store) { return info_of(*store); });
    // One that is damaged is listed too, so that it can be found and deleted.
    if (info || info.error().code == ErrorCode::SessionDamaged) {
      infos.push_back(info.value_or(SessionInfo{entry.name}));
    } else if (!is_not_a_session(info.error())) {
      return sys::Failure(info.error());
    }
  }
  std::ranges::sort(infos, {}, &SessionInfo::id);
  return infos;
}

Result<> Session::remove(const Host& host, const std::string& id) {
  const auto store = Store::open(host, id);
  if (!store && store.error().code != ErrorCode::SessionDamaged) return sys::Failure(store.error());
  if (store) TRY((*store)->check_user());
  TRY(remove_session(TRY(session::Home::open(host)), id));
  return {};
}

Result<std::vector<std::string>> Session::collect(const Host& host,
                                                  std::optional<std::chrono::milliseconds> idle) {
  const session::Home home = TRY(session::Home::open(host));
  isolation::sweep_host();
  home.sweep(TRY(home.run()));
  std::vector<std::string> removed;
  images::Store all(home.host());
  if (!idle) return all.collect().map([&] { return removed; });
  const auto is_idle = [&](const SessionInfo& info) {
    return !info.running && std::chrono::seconds(std::time(nullptr) - info.last_used) >= *idle;
  };
  for (const SessionInfo& listed : TRY(list(host))) {
    const auto is_still_idle = [&] {
      const auto info =
          open(host, listed.id).and_then([](const Session& found) { return found.info(); });
      return info && is_idle(*info);
    };
    if (is_idle(listed) && remove_session(home, listed.id, is_still_idle).value_or(false))
      removed.push_back(listed.id);
  }
  TRY(all.collect());
  return removed;
}

const std::string& Session::id() const { return state_->store().id(); }

std::filesystem::path Session::directory() const { return state_->store().dir().path(); }

std::filesystem::path Session::own_workspace() const { return state_->store().workspace(); }

Result<std::string> Session::start_directory() const {
  return TRY(state_->store().rules())->start_directory;
}

Result<SessionInfo> Session::info() const {
  SessionInfo info = TRY(info_of(state_->store()));
  if (state_->store().is_kept()) return info;
  info.running = TRY(state_->link_if_running()) != nullptr;
  info.paused = info.running && session::has_paused_mark(state_->store());
  return info;
}

Result<DiskUse> Session::disk_use() const {
  const sys::Fd lock = TRY(state_->store().lock(LOCK_SH));
  const disk::Volume volume = TRY(state_->store().volume());
  const tree::Space space = TRY(state_->store().used_in(volume));
  return DiskUse{std::string(to_string(volume.method())), space.bytes, space.inodes};
}

Result<Policy> Session::policy() const { return state_->store().stated_policy(); }

Result<> Session::start() {
  return session::despite_stops(state_->connector(), [&](const auto& link) -> Result<> {
    if (state_->store().is_kept()) TRY(link->ask(session::StayUp{}));
    return {};
  });
}

Result<> Session::stop() {
  const bool was_running = TRY(info()).running;
  return state_->while_stopped([&]() -> Result<> {
    if (was_running)
      TRY(state_->store().record(audit::SessionEvent{audit::SessionEvent::Action::Stopped}));
    return {};
  });
}

}  // namespace hutch
