#include "front/rest/registry.hpp"

#include <sys/time.h>

#include "audit/format.hpp"
#include "front/rest/exchange.hpp"
#include "policy/keys.hpp"
#include "session/home.hpp"

namespace hutch::rest {
namespace {

sys::Failure at_capacity(int status, const std::string& what) {
  return refuse(status, ErrorCode::SessionBusy, what, "Try again shortly.");
}

}  // namespace

Registry::Lease::~Lease() {
  if (!entry_) return;
  // A request that failed may never have started the sandbox that memory was set aside for.
  const bool in_doubt = entry_->has_sandbox && !entry_->was_seen_running;
  const bool running = in_doubt && session().info().value_or(SessionInfo()).running;
  const std::scoped_lock lock(registry_.mutex_);
  --entry_->requests;
  if (running) entry_->was_seen_running = true;
  if (in_doubt && !entry_->was_seen_running && entry_->requests == 0) entry_->has_sandbox = false;
  entry_->commands -= runs_ ? 1 : 0;
  registry_.commands_ -= runs_ ? 1 : 0;
  entry_->last_used = sys::Clock::now();
}

Result<std::shared_ptr<Registry::Entry>> Registry::find(const std::string& id) {
  std::shared_ptr<Entry> known;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find(id); found != entries_.end()) known = found->second;
  }
  // It may have been deleted from outside, and even made again.
  if (known) {
    if (const Result<Policy> policy = known->session.policy()) {
      known->memory = policy->limits.memory;
      return known;
    }
    forget(id);
  }
  Session session = TRY(Session::open(settings_.host, id));
  const Policy policy = TRY(session.policy());
  if (const Result<> within = policy::check_narrower(settings_.ceiling, policy); !within) {
    return sys::fail(ErrorCode::PolicyConflict,
                     "the session's policy is not within the server's: " + within.error().message,
                     "Narrow it with `hutch session tighten`, or delete it.");
  }
  const std::scoped_lock lock(mutex_);
  return entries_.try_emplace(id, std::make_shared<Entry>(std::move(session), policy.limits.memory))
      .first->second;
}

Result<Registry::Lease> Registry::lease(const std::string& id, Need need) {
  const std::shared_ptr<Entry> entry = TRY(find(id));
  const bool runs = need == Need::Command;
  const std::scoped_lock lock(mutex_);
  if (runs && entry->commands >= settings_.max_session_commands)
    return at_capacity(429, "the session is running all the commands that it may");
  if (entry->requests >= 2 * settings_.max_session_commands)
    return at_capacity(429, "the session has too many requests open");
  if (runs && commands_ >= settings_.max_commands)
    return at_capacity(503, "the server is running all the commands that it may");
  if (need != Need::Files && !entry->has_sandbox) {
    const std::optional<std::uint64_t>& total = settings_.host.total_memory;
    if (total && current_load().memory + entry->memory > *total)
      return at_capacity(503, "the server has no memory for another sandbox");
    entry->has_sandbox = true;
  }
  ++entry->requests;
  entry->commands += runs ? 1 : 0;
  commands_ += runs ? 1 : 0;
  return Lease(*this, entry, runs);
}

Result<Session> Registry::add(const std::function<Result<Session>()>& make) {
  const sys::Dir sessions = TRY(TRY(session::Home::open(settings_.host)).sessions());
  {
    const std::scoped_lock lock(mutex_);
    // A directory's link count is its subdirectories plus two, where the filesystem keeps that.
    const std::size_t links = TRY(sessions.fd().status()).st_nlink;
    const std::size_t count = links >= 2 ? links - 2 : TRY(sessions.entries()).size();
    if (count + being_made_ >= settings_.max_sessions) {
      return refuse(503, ErrorCode::SessionBusy, "the server has all the sessions that it may",
                    "Delete one first.");
    }
    ++being_made_;
  }
  Result<Session> made = make();
  const std::scoped_lock lock(mutex_);
  --being_made_;
  return made;
}

Result<> Registry::remove(const std::string& id) {
  Result<> removed = Session::remove(settings_.host, id);
  forget(id);
  return removed;
}

void Registry::forget(const std::string& id) {
  // Declared first, so that the sandbox is stopped after the lock has been let go.
  decltype(entries_)::node_type dropped;
  const std::scoped_lock lock(mutex_);
  dropped = entries_.extract(id);
}

Result<Policy> Registry::narrowed(std::string_view toml) const {
  Policy policy = TRY(policy::overlay(settings_.ceiling, toml));
  TRY(policy::check_narrower(settings_.ceiling, policy));
  return policy;
}

void Registry::tidy() {
  std::vector<std::shared_ptr<Entry>> idle;
  const std::scoped_lock lock(mutex_);
  const sys::Instant last_time = std::exchange(tidied_, sys::Clock::now());
  for (const auto& [id, entry] : entries_) {
    // A session's last use is its log's time, and some requests write nothing there.
    if (entry->requests > 0 || entry->last_used >= last_time)
      utimes((entry->session.directory() / audit::kLogFile).c_str(), nullptr);
  }
  std::erase_if(entries_, [&](const auto& named) {
    const Entry& entry = *named.second;
    if (entry.requests > 0 || sys::Clock::now() < entry.last_used + settings_.idle_stop)
      return false;
    idle.push_back(named.second);
    return true;
  });
}

Registry::Load Registry::load() {
  const std::scoped_lock lock(mutex_);
  return current_load();
}

Registry::Load Registry::current_load() const {
  Load load{.commands = commands_};
  for (const auto& [id, entry] : entries_) {
    load.sandboxes += entry->has_sandbox ? 1 : 0;
    load.memory += entry->has_sandbox ? entry->memory.load() : 0;
  }
  return load;
}

}  // namespace hutch::rest
