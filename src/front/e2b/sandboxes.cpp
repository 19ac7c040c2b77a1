#include "front/e2b/sandboxes.hpp"

#include <sys/time.h>

#include "audit/format.hpp"
#include "base/sys/dir.hpp"
#include "session/home.hpp"

namespace hutch::e2b {
namespace {

constexpr std::chrono::seconds kPauseAfterFailure{10};

}  // namespace

std::filesystem::path Sandboxes::directory_of(const std::string& id) const {
  return service_.settings.host.home / "sessions" / id;
}

Result<> Sandboxes::start() {
  const sys::Dir sessions = TRY(TRY(session::Home::open(service_.settings.host)).sessions());
  // A damaged record is reported to whoever asks for its sandbox.
  for (const sys::Dir::Entry& entry : TRY(sessions.entries())) {
    if (entry.name.starts_with('.')) continue;
    if (const Result<Record> record = read_record(directory_of(entry.name)))
      remember(entry.name, *record);
  }
  if (std::unique_lock lock(mutex_); service_.settings.idle_expire) mark_as_used(lock);
  sweeper_ = std::jthread([this](const std::stop_token& stop) { enforce_timeouts(stop); });
  return {};
}

Result<Record> Sandboxes::read(const std::string& id) const {
  // `rest::sign_in` has checked that the ID is a name, unless it is empty.
  if (!id.empty()) {
    Result<Record> record = read_record(directory_of(id));
    if (!record || !record->has_expired()) return record;
  }
  return sys::fail(ErrorCode::SessionNotFound, "The sandbox was not found");
}

Result<> Sandboxes::add(const std::string& id, const Record& record) {
  TRY(write_record(directory_of(id), record));
  remember(id, record);
  return {};
}

rest::Handled<Record> Sandboxes::update(const std::string& id,
                                        const std::function<rest::Handled<>(Record&)>& change) {
  const std::shared_ptr<std::mutex> changing = mutex_of(id);
  const std::scoped_lock lock(*changing);
  Record record = TRY(read(id));
  TRY(change(record));
  TRY(add(id, record));
  return record;
}

std::shared_ptr<std::mutex> Sandboxes::mutex_of(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(id);
  return found == entries_.end() ? Entry().changing : found->second.changing;
}

void Sandboxes::remember(const std::string& id, const Record& record) {
  // Its client has said how long it is to run, which outranks --idle-stop.
  service_.registry.set_wanted(id, !record.is_paused);
  const std::scoped_lock lock(mutex_);
  entries_[id].summary = {id, record.access_token, record.retry_key, record.due(),
                          record.is_paused};
  has_changed_ = true;
  changed_.notify_one();
}

void Sandboxes::forget(const std::string& id) {
  service_.registry.set_wanted(id, false);
  const std::scoped_lock lock(mutex_);
  entries_.erase(id);
}

std::optional<Sandboxes::Summary> Sandboxes::find(
    const std::function<bool(const Summary&)>& matches) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (matches(entry.summary)) return entry.summary;
  }
  return std::nullopt;
}

std::vector<Sandboxes::Summary> Sandboxes::all() const {
  std::vector<Summary> summaries;
  const std::scoped_lock lock(mutex_);
  summaries.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) summaries.push_back(entry.summary);
  return summaries;
}

bool Sandboxes::is_paused_for(const std::string& id, const std::string& token) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.summary.is_paused &&
         found->second.summary.access_token == token;
}

std::shared_ptr<void> Sandboxes::claim(const std::string& retry_key) {
  if (const std::scoped_lock lock(mutex_); !claimed_.insert(retry_key).second) return nullptr;
  return {this, [this, retry_key](void*) {
            const std::scoped_lock lock(mutex_);
            claimed_.erase(retry_key);
          }};
}

void Sandboxes::enforce_timeouts(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto has_changed = [this] { return std::exchange(has_changed_, false); };
  const auto due_of = [](const auto& named) {
    return named.second.summary.due.value_or(audit::Time::max());
  };
  const std::optional<std::chrono::milliseconds> expiry = service_.settings.idle_expire;
  audit::Time next_marking = expiry ? audit::now() : audit::Time::max();
  while (!stop.stop_requested()) {
    if (next_marking <= audit::now()) {
      mark_as_used(lock);
      next_marking = audit::now() + std::max(*expiry / 4, std::chrono::milliseconds(100));
    }
    const auto first = std::ranges::min_element(entries_, {}, due_of);
    const audit::Time due = first == entries_.end() ? audit::Time::max() : due_of(*first);
    if (due == audit::Time::max()) {
      changed_.wait(lock, stop, has_changed);
    } else if (due > audit::now()) {
      changed_.wait_until(lock, stop, std::min(due, next_marking), has_changed);
    } else {
      const std::string id = first->first;
      first->second.summary.due = audit::now() + kPauseAfterFailure;
      lock.unlock();
      const Result<> done = time_out(id);
      if (!done && done.error().code == ErrorCode::SessionNotFound) {
        forget(id);
      } else if (!done) {
        rest::log_event("e2b_timeout_failed", {{"session", id}, {"error", done.error().message}});
      }
      lock.lock();
    }
  }
}

void Sandboxes::mark_as_used(std::unique_lock<std::mutex>& lock) const {
  std::vector<std::string> running;
  for (const auto& [id, entry] : entries_) {
    if (!entry.summary.is_paused) running.push_back(id);
  }
  lock.unlock();
  // A session's last use is the time of its log.
  for (const std::string& id : running)
    utimes((directory_of(id) / audit::kLogFile).c_str(), nullptr);
  lock.lock();
}

Result<> Sandboxes::time_out(const std::string& id) {
  const std::shared_ptr<std::mutex> changing = mutex_of(id);
  std::unique_lock lock(*changing);
  Record record = TRY(read_record(directory_of(id)));
  if (record.has_expired()) {
    // Nothing can revive an expired sandbox, and deleting its files may take long.
    lock.unlock();
    TRY(service_.registry.remove(id));
    forget(id);
    rest::log_event("e2b_killed", {{"session", id}});
    return {};
  }
  if (record.is_paused || !record.auto_pause || record.ends > audit::now()) {
    remember(id, record);
    return {};
  }
  Session session = TRY(Session::open(service_.settings.host, id));
  TRY(record.auto_pause_keeps_memory ? session.pause() : session.stop());
  if (!record.auto_pause_keeps_memory) service_.registry.note_stop(id);
  record.mark_paused(record.auto_pause_keeps_memory);
  TRY(add(id, record));
  rest::log_event("e2b_paused", {{"session", id}});
  return {};
}

}  // namespace hutch::e2b
