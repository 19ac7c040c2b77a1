#include "service/registry/registry.hpp"

#include <sys/time.h>

#include "audit/format.hpp"
#include "policy/keys.hpp"
#include "service/registry/descriptors.hpp"
#include "service/registry/tokens.hpp"
#include "session/home.hpp"
#include "session/standby.hpp"

namespace hutch::registry {
namespace {

using Cap = Refusal::Cap;

// How many descriptors one request opens, and how many more the start of a sandbox does.
constexpr std::size_t kRequestDescriptors = 16;
constexpr std::size_t kStartDescriptors = 32;

/// These stay free, so that the operator can always list and delete sessions.
constexpr std::size_t kSpareDescriptors = 24;

/// After this long, a request has opened its descriptors and they show in the count of open ones.
constexpr std::chrono::seconds kTimeToOpen{1};

}  // namespace

Registry::Lease::~Lease() {
  if (!entry_) return;
  // A request that failed may never have started the sandbox that memory was set aside for.
  const bool in_doubt = entry_->has_sandbox && !entry_->was_seen_running;
  const bool running = in_doubt && session().info().value_or(SessionInfo()).running;
  const std::scoped_lock lock(registry_.mutex_);
  --entry_->requests;
  if (running) entry_->was_seen_running = true;
  if (in_doubt && !entry_->was_seen_running && entry_->requests == 0) {
    entry_->has_sandbox = false;
    entry_->has_lasting_processes = false;
  }
  entry_->commands -= runs_ ? 1 : 0;
  registry_.commands_ -= runs_ ? 1 : 0;
  registry_.reservations_.erase(reservation_);
  entry_->last_used = sys::Clock::now();
}

Result<std::shared_ptr<Registry::Entry>> Registry::find(const std::string& id) {
  std::shared_ptr<Entry> known;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find(id); found != entries_.end()) {
      known = found->second;
      known->last_used = sys::Clock::now();
    }
  }
  // Another process may have deleted the session, and even made it again.
  if (known) {
    const Result<Policy> policy = known->session.policy();
    if (policy) {
      known->memory = policy->limits.memory;
      return known;
    }
    if (is_descriptor_shortage(policy.error())) return sys::Failure(policy.error());
    close(id);
  }
  Session session = TRY(Session::open(host_, id));
  const Policy policy = TRY(session.policy());
  if (const Result<> within = check_within_ceiling(policy); !within) {
    return sys::fail(ErrorCode::PolicyConflict,
                     "the session's policy is not within the server's: " + within.error().message,
                     "Narrow it with `hutch session tighten`, or delete it.");
  }
  const std::scoped_lock lock(mutex_);
  return entries_.try_emplace(id, std::make_shared<Entry>(std::move(session), policy.limits.memory))
      .first->second;
}

Capped<Registry::Lease> Registry::lease(const std::string& id, Need need) {
  std::size_t descriptors = kRequestDescriptors;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(id);
    if (need >= Need::Sandbox && (found == entries_.end() || !found->second->has_sandbox))
      descriptors += kStartDescriptors;
  }
  // A request that needs no sandbox may use the spare descriptors. It may be a `stop`.
  if (Capped<> room = make_room(descriptors, id); !room && need >= Need::Sandbox) TRY(room);
  return admit(id, need, descriptors);
}

Capped<Registry::Lease> Registry::admit(const std::string& id, Need need, std::size_t descriptors) {
  const std::shared_ptr<Entry> entry = TRY(find(id));
  const bool runs = need >= Need::Command;
  const std::scoped_lock lock(mutex_);
  if (runs && entry->commands >= caps_.session_commands)
    return at_cap(Cap::Session, "the session is running all the commands that it may");
  if (runs && commands_ >= caps_.commands)
    return at_cap(Cap::Server, "the server is running all the commands that it may");
  if (need >= Need::Sandbox && !entry->has_sandbox) {
    if (!has_memory(entry->memory))
      return at_cap(Cap::Server, "the server has no memory for another sandbox");
    entry->has_sandbox = true;
  }
  entry->has_lasting_processes |= need == Need::LastingCommand;
  ++entry->requests;
  entry->commands += runs ? 1 : 0;
  commands_ += runs ? 1 : 0;
  return Lease(*this, entry, runs,
               reservations_.insert(reservations_.end(), {descriptors, sys::Clock::now()}));
}

bool Registry::has_memory(std::uint64_t limit) const {
  return !host_.total_memory || current_load().memory + limit <= *host_.total_memory;
}

bool Registry::has_room(std::size_t descriptors) const {
  std::size_t wanted = descriptors + kSpareDescriptors + hooks_.reserved_descriptors();
  const sys::Instant recent = sys::Clock::now() - kTimeToOpen;
  // On average, a recent request has opened half of its descriptors already.
  for (const Reservation& reservation : reservations_)
    wanted += reservation.made > recent ? reservation.descriptors / 2 : 0;
  // Counting is slow on older kernels, so it is skipped while the limit is certainly far off.
  constexpr std::size_t kMostEach = 64;
  constexpr std::size_t kMostBesides = 2048;
  const std::size_t most_open =
      kMostEach * (entries_.size() + reservations_.size() + caps_.pool) + kMostBesides;
  return most_open + wanted < descriptor_limit() || wanted <= free_descriptors();
}

Capped<> Registry::make_room(std::size_t descriptors, const std::string& keep) {
  while (true) {
    // It is declared before the lock, so that its sandbox stops after the lock is released.
    std::shared_ptr<Entry> oldest;
    std::unique_lock lock(mutex_);
    if (has_room(descriptors)) return {};
    for (const auto& [id, entry] : entries_) {
      if (id != keep && entry->is_closable() && (!oldest || entry->last_used < oldest->last_used))
        oldest = entry;
    }
    if (!oldest) return tl::make_unexpected(Refusal(descriptor_shortage(), Cap::Server));

    // What a command leaves running can become a job without any request having started one.
    const sys::Instant last_used = oldest->last_used;
    lock.unlock();
    const Result<std::vector<JobState>> jobs = oldest->session.jobs();
    lock.lock();
    if (!jobs && is_descriptor_shortage(jobs.error())) return sys::Failure(jobs.error());
    if (jobs && !jobs->empty()) oldest->has_lasting_processes = true;
    if (oldest->is_closable() && oldest->last_used == last_used)
      std::erase_if(entries_, [&](const auto& named) { return named.second == oldest; });
  }
}

Result<> Registry::check_health() {
  const std::scoped_lock lock(mutex_);
  const auto is_closable = [](const auto& named) { return named.second->is_closable(); };
  if (has_room(kRequestDescriptors + kStartDescriptors) ||
      (std::ranges::any_of(entries_, is_closable) && free_descriptors() >= kSpareDescriptors))
    return {};
  return sys::Failure(descriptor_shortage());
}

Capped<Session> Registry::add(const std::function<Result<Session>()>& make) {
  TRY(make_room(kRequestDescriptors));
  const sys::Dir sessions = TRY(TRY(session::Home::open(host_)).sessions());
  {
    const std::scoped_lock lock(mutex_);
    // A directory's link count is its subdirectories plus two, where the filesystem keeps that.
    const std::size_t links = TRY(sessions.fd().status()).st_nlink;
    const std::size_t count = links >= 2 ? links - 2 : TRY(sessions.entries()).size();
    if (count + being_made_ >= caps_.sessions)
      return at_cap(Cap::Server, "the server has all the sessions that it may",
                    "Delete one first.");
    ++being_made_;
  }
  Result<Session> made = make();
  const std::scoped_lock lock(mutex_);
  --being_made_;
  return TRY(std::move(made));
}

Capped<Session> Registry::create(const std::string& id, const Policy& policy) {
  // A session that takes a sandbox needs descriptors for the start of its replacement.
  const bool uses_pool =
      pool_ && policy == ceiling_ && make_room(kRequestDescriptors + kStartDescriptors);
  return add([&]() -> Result<Session> {
    std::optional<Session> taken = uses_pool ? take_from_pool(id) : std::nullopt;
    return taken ? *std::move(taken) : Session::open_or_create(host_, id, policy);
  });
}

std::optional<Session> Registry::take_from_pool(const std::string& id) {
  const std::uint64_t limit = ceiling_.limits.memory;
  if (const std::scoped_lock lock(mutex_); !has_memory(limit)) return std::nullopt;
  std::optional<session::ReadySandbox> ready = pool_->take();
  if (!ready) return std::nullopt;
  Result<Session> made = std::move(*ready).into_kept(id);
  // The sandbox may just have died, or the ID have been taken. Any other error will come again.
  if (!made) return std::nullopt;

  // Only the entry keeps the sandbox up. Without one, it stops when this request ends.
  const auto entry = std::make_shared<Entry>(*made, limit);
  entry->has_sandbox = true;
  const std::scoped_lock lock(mutex_);
  if (has_memory(limit)) entries_.try_emplace(id, entry);
  return *std::move(made);
}

Result<> Registry::start_pool() {
  if (caps_.pool == 0) return {};
  pool_ = std::make_shared<session::Standby>(host_, ceiling_, session::ReadySandbox::for_kept,
                                             hooks_.report_pool_failure);
  return pool_->fill(caps_.pool);
}

void Registry::close_pool() {
  if (pool_) pool_->close();
}

Result<> Registry::remove(const std::string& id) {
  // If this fails, as it may on a full disk, the tokens still go with the session's directory.
  (void)revoke_tokens(host_, id);
  hooks_.end_requests(id);
  Result<> removed = Session::remove(host_, id);
  close(id);
  return removed;
}

void Registry::close(const std::string& id) {
  // It is declared before the lock, so that its sandbox stops after the lock is released.
  decltype(entries_)::node_type dropped;
  const std::scoped_lock lock(mutex_);
  dropped = entries_.extract(id);
}

Result<Policy> Registry::narrowed(std::string_view toml) const {
  Policy policy = TRY(policy::overlay(ceiling_, toml));
  TRY(check_within_ceiling(policy));
  return policy;
}

Result<> Registry::check_within_ceiling(const Policy& policy) const {
  // No image is narrower than another, so a ceiling either names one or leaves the choice open.
  Policy bound = ceiling_;
  if (bound.filesystem.image.empty()) bound.filesystem.image = policy.filesystem.image;
  return policy::check_narrower(bound, policy);
}

void Registry::close_idle(std::chrono::milliseconds idle) {
  std::vector<std::shared_ptr<Entry>> closed;
  const std::scoped_lock lock(mutex_);
  const sys::Instant last_time = std::exchange(last_idle_check_, sys::Clock::now());
  for (const auto& [id, entry] : entries_) {
    // A session's last use is the time of its log, and some requests write nothing there.
    if (entry->requests > 0 || entry->last_used >= last_time)
      utimes((entry->session.directory() / audit::kLogFile).c_str(), nullptr);
  }
  std::erase_if(entries_, [&](const auto& named) {
    const Entry& entry = *named.second;
    if (entry.requests > 0 || sys::Clock::now() < entry.last_used + idle) return false;
    closed.push_back(named.second);
    return true;
  });
}

Registry::Load Registry::load() {
  const std::scoped_lock lock(mutex_);
  Load load = current_load();
  if (pool_) load.pool = pool_->stats();
  return load;
}

Registry::Load Registry::current_load() const {
  Load load{.commands = commands_};
  for (const auto& [id, entry] : entries_) {
    load.sandboxes += entry->has_sandbox ? 1 : 0;
    load.memory += entry->has_sandbox ? entry->memory.load() : 0;
  }
  return load;
}

}  // namespace hutch::registry
