// What a server does to its sessions between requests: at its start, at a reload and as time
// passes.

#include <sys/time.h>

#include "audit/format.hpp"
#include "base/sys/dir.hpp"
#include "service/registry/registry.hpp"
#include "session/activity.hpp"

namespace hutch::registry {
namespace {

/// A session has this file while a server answers for its jobs. The next server takes over only
/// those, and so leaves alone the sessions that other programs run in the same home.
constexpr const char* kServedMark = "served";

}  // namespace

void Registry::reload(std::shared_ptr<const Directory> directory) {
  {
    const std::scoped_lock lock(directory_mutex_);
    directory_ = std::move(directory);
  }
  for (const auto& entry :
       entries_where([](const Entry& open) { return open.has_sandbox.load(); })) {
    if (owner_of(entry->session.id())) {
      hold(*entry, false);
    } else {
      force_stop(entry->session, "tenant_removed");
    }
  }
  if (const Result<> filled = start_pool(); !filled) hooks_.report_pool_failure(filled.error());
}

void Registry::keep_across_restarts(const std::string& id) {
  const Result<std::shared_ptr<Entry>> found = find(id);
  if (!found) return;
  // The tenant may have been removed while this request was starting its sandbox.
  if (!owner_of(id)) return force_stop((*found)->session, "tenant_removed");
  // The sandbox may have started again since the last time, so its keeper is told each time.
  if (!session::set_grace((*found)->session, caps_.idle_stop)) return;
  if ((*found)->is_kept_across_restarts.exchange(true)) return;
  if (const Result<sys::Dir> dir = sys::Dir::open((*found)->session.directory()))
    (void)dir->create_file(kServedMark, "hutch-served-1\n");
}

std::size_t Registry::take_over() {
  const std::filesystem::path sessions = host_.home / "sessions";
  const auto stored = sys::Dir::open(sessions).and_then(&sys::Dir::entries);
  std::size_t count = 0;
  for (const sys::Dir::Entry& one : stored.value_or(std::vector<sys::Dir::Entry>())) {
    const std::filesystem::path mark = sessions / one.name / kServedMark;
    if (access(mark.c_str(), F_OK) != 0) continue;
    const std::shared_ptr<Entry> entry = find(one.name).value_or(nullptr);
    if (!entry) continue;
    if (!session::hold_if_running(entry->session).value_or(false)) {
      unlink(mark.c_str());
      close(one.name);
      continue;
    }
    const std::scoped_lock lock(mutex_);
    entry->has_sandbox = true;
    entry->was_seen_running = true;
    entry->is_kept_across_restarts = true;
    entry->has_lasting_processes = true;
    ++count;
  }
  reload(directory());
  return count;
}

void Registry::release(Entry& entry, const char* reason) {
  if (!entry.has_sandbox) return;
  if (const Result<session::Activity> last = session::activity_of(entry.session))
    count_cpu(entry, last->stats.cpu);
  if (entry.is_kept_across_restarts) {
    (void)session::set_grace(entry.session, {});
    unlink((entry.session.directory() / kServedMark).c_str());
  }
  hooks_.report_stop(entry.session.id(), reason);
}

void Registry::force_stop(Session& session, const char* reason) {
  if (!session.stop()) return;
  note_stop(session.id());
  hooks_.report_stop(session.id(), reason);
}

void Registry::set_wanted(const std::string& id, bool is_wanted) {
  const std::scoped_lock lock(mutex_);
  if (is_wanted) {
    wanted_.insert(id);
  } else {
    wanted_.erase(id);
  }
}

void Registry::close_idle() {
  const sys::Instant last_time = std::exchange(last_idle_check_, sys::Clock::now());
  const auto was_used = [&](const Entry& entry) {
    return entry.requests > 0 || entry.last_used >= last_time;
  };
  // A session's last use is the time of its log, and some requests write nothing there.
  for (const auto& entry : entries_where(was_used))
    utimes((entry->session.directory() / audit::kLogFile).c_str(), nullptr);

  const auto is_idle = [&](const Entry& entry) {
    return entry.requests == 0 && sys::Clock::now() >= entry.last_used + caps_.idle_stop &&
           !wanted_.contains(entry.session.id());
  };
  for (const auto& entry : entries_where(is_idle)) {
    // Whoever paused it wants its processes kept.
    if (entry->has_sandbox && entry->session.info().value_or(SessionInfo()).paused) continue;
    std::unique_lock lock(mutex_);
    if (!is_listed(*entry) || !is_idle(*entry)) continue;
    entries_.erase(entry->session.id());
    lock.unlock();
    release(*entry, "idle");
  }
}

void Registry::watch_disks(sys::Instant deadline) {
  const std::shared_ptr<const Directory> known = directory();
  std::set<std::string> watched;
  for (const auto& [name, tenant] : known->tenants()) {
    if (tenant->totals.disk) watched.insert(name);
  }
  if (watched.empty()) return;
  disks_.measure(watched, deadline);
  for (const std::string& name : watched) {
    const std::vector<std::string> grown = disks_.take_grown(name);
    if (disks_.of(name).bytes < known->find(name)->totals.disk) continue;
    for (const std::string& id : grown) {
      Result<Session> session = Session::open(host_, id);
      if (session && session->info().value_or(SessionInfo()).running) force_stop(*session, "disk");
    }
  }
}

}  // namespace hutch::registry
