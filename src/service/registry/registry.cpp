// Opening sessions, and admitting requests to them.

#include "service/registry/registry.hpp"

#include "base/sys/text.hpp"
#include "policy/environment.hpp"
#include "policy/units.hpp"
#include "service/registry/descriptors.hpp"
#include "service/registry/tokens.hpp"

namespace hutch::registry {
namespace {

Error past_ceiling(const Error& cause) {
  return {ErrorCode::PolicyConflict,
          "the session cannot be held to the server's policy: " + cause.message,
          "Its files can still be exported. If they are too large, remove some with remove_file."};
}

}  // namespace

Registry::Lease::~Lease() {
  if (!entry_) return;
  // A request that failed may never have started the sandbox that memory was set aside for.
  const bool in_doubt = entry_->has_sandbox && !entry_->was_seen_running;
  const bool running = in_doubt && session().info().value_or(SessionInfo()).running;
  const std::scoped_lock lock(registry_.mutex_);
  --entry_->requests;
  if (running) {
    entry_->was_seen_running = true;
    entry_->was_stopped = false;
  }
  if (in_doubt && !entry_->was_seen_running && entry_->requests == 0) {
    entry_->has_sandbox = false;
    entry_->has_lasting_processes = false;
  }
  if (entry_->was_stopped && !entry_->has_sandbox && entry_->requests == 0 &&
      registry_.is_listed(*entry_))
    registry_.entries_.erase(entry_->session.id());
  entry_->commands -= runs_ ? 1 : 0;
  registry_.commands_ -= runs_ ? 1 : 0;
  registry_.reservations_.erase(reservation_);
  entry_->last_used = sys::Clock::now();
}

std::shared_ptr<const Directory> Registry::directory() const {
  const std::scoped_lock lock(directory_mutex_);
  return directory_;
}

Result<std::shared_ptr<const Tenant>> Registry::owner_of(const std::string& id) const {
  if (std::shared_ptr<const Tenant> tenant = directory()->find(tenant_in(id))) return tenant;
  return sys::fail(ErrorCode::InvalidArgument, "there is no tenant " + sys::quoted(tenant_in(id)),
                   "In a session's ID, '@' is followed by a tenant of --config.");
}

Totals Registry::totals_of(const std::string& tenant) const {
  const std::shared_ptr<const Tenant> found = directory()->find(tenant);
  return found ? found->totals : Totals();
}

bool Registry::is_listed(const Entry& entry) const {
  const auto listed = entries_.find(entry.session.id());
  return listed != entries_.end() && listed->second.get() == &entry;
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
    if (policy) return known;
    if (is_descriptor_shortage(policy.error())) return sys::Failure(policy.error());
    close(id);
  }
  const auto entry = std::make_shared<Entry>(TRY(Session::open(host_, id)));
  TRY(entry->session.policy());
  const std::scoped_lock lock(mutex_);
  return entries_.try_emplace(id, entry).first->second;
}

Standing Registry::hold(Entry& entry, bool retry) {
  const std::scoped_lock lock(entry.holding);
  const Result<std::shared_ptr<const Tenant>> tenant = owner_of(entry.session.id());
  Result<Policy> policy = entry.session.policy();
  if (!policy) return {policy.error(), false};
  entry.memory = policy::memory_on_host(*policy);
  // The operator can still fetch the files of a tenant that has left.
  if (!tenant) return {tenant.error(), true};
  if (*tenant == entry.held_for && *policy == entry.held_policy &&
      !(retry && entry.standing.problem))
    return entry.standing;

  entry.standing = hold_to_ceiling(entry.session, (*tenant)->ceiling);
  policy = entry.session.policy();
  if (!policy) return {policy.error(), false};
  // What was already running must not go on under a policy that could not be taken from it.
  if (entry.standing.problem && *tenant != entry.held_for) (void)entry.session.stop();
  entry.memory = policy::memory_on_host(*policy);
  entry.held_policy = *std::move(policy);
  entry.held_for = *tenant;
  return entry.standing;
}

Result<> Registry::check_disk(const Tenant& tenant) {
  const auto has_space = [&] { return disks_.of(tenant.name).bytes < *tenant.totals.disk; };
  if (!tenant.totals.disk || has_space()) return {};
  disks_.refresh(tenant.name, std::chrono::milliseconds(500));
  if (has_space()) return {};
  return sys::fail(ErrorCode::NoSpace,
                   "the tenant's files take " +
                       policy::approximate_size(disks_.of(tenant.name).bytes) + " of its " +
                       policy::format_size(*tenant.totals.disk),
                   "Delete sessions, snapshots or templates, or remove files with remove_file.");
}

Capped<Registry::Lease> Registry::lease(const std::string& id, Need need, Use use) {
  const bool starts = need >= Need::Sandbox;
  std::size_t descriptors = kRequestDescriptors;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(id);
    if (starts && (found == entries_.end() || !found->second->has_sandbox))
      descriptors += kStartDescriptors;
  }
  // A request that needs no sandbox may use the spare descriptors. It may be a `stop`.
  if (Capped<> room = make_room(descriptors, id); !room && starts) TRY(room);

  bool has_read_limits = false;
  while (true) {
    const std::shared_ptr<Entry> entry = TRY(find(id));
    Standing standing = hold(*entry, use == Use::Add);
    if (standing.problem && starts && !standing.may_start) standing = hold(*entry, true);
    if (standing.problem && (use == Use::Add || (starts && !standing.may_start))) {
      const bool is_gone = standing.problem->code == ErrorCode::SessionNotFound;
      return sys::Failure(is_gone ? *standing.problem : past_ceiling(*standing.problem));
    }
    if (use == Use::Add) TRY(check_disk(*TRY(owner_of(id))));

    std::unique_lock lock(mutex_);
    // It may have been closed meanwhile, and only a listed entry is counted.
    if (!is_listed(*entry)) continue;
    const bool takes_memory = starts && !entry->has_sandbox;
    const bool tenant_is_full = takes_memory && !tenant_has_memory(entry->tenant, entry->memory);
    if (!tenant_is_full && (!takes_memory || server_has_memory(entry->memory)))
      return admit(entry, need, descriptors);
    lock.unlock();
    const auto frees_memory = [&](const Entry& other) {
      return other.has_sandbox && (!tenant_is_full || other.tenant == entry->tenant);
    };
    // A session may have been given a lower limit since its last request began.
    if (!std::exchange(has_read_limits, true)) {
      for (const std::shared_ptr<Entry>& other : entries_where(frees_memory)) {
        const std::unique_lock holding(other->holding, std::try_to_lock);
        if (!holding) continue;
        if (const Result<Policy> policy = other->session.policy())
          other->memory = policy::memory_on_host(*policy);
      }
      continue;
    }
    if (close_one_idle(frees_memory, "memory")) continue;
    return at_cap(tenant_is_full ? Refusal::Cap::Tenant : Refusal::Cap::Server,
                  std::string(tenant_is_full ? "the tenant" : "the server") +
                      " has no memory for another sandbox, and all the others have work",
                  "Try again shortly, or stop a session.");
  }
}

// The caller holds the mutex.
Capped<Registry::Lease> Registry::admit(const std::shared_ptr<Entry>& entry, Need need,
                                        std::size_t descriptors) {
  using Cap = Refusal::Cap;
  const bool runs = need >= Need::Command;
  if (runs) {
    if (entry->commands >= caps_.session_commands)
      return at_cap(Cap::Session, "the session is running all the commands that it may");
    const auto is_its_tenants = [&](const Entry& other) { return other.tenant == entry->tenant; };
    const std::optional<std::uint64_t> most = totals_of(entry->tenant).commands;
    if (most && load_of(is_its_tenants).commands >= *most)
      return at_cap(Cap::Tenant, "the tenant is running all the commands that it may");
    if (commands_ >= caps_.commands)
      return at_cap(Cap::Server, "the server is running all the commands that it may");
  }
  if (need >= Need::Sandbox) entry->has_sandbox = true;
  entry->has_lasting_processes |= need == Need::LastingCommand;
  ++entry->requests;
  entry->commands += runs ? 1 : 0;
  commands_ += runs ? 1 : 0;
  return Lease(*this, entry, runs,
               reservations_.insert(reservations_.end(), {descriptors, sys::Clock::now()}));
}

Capped<> Registry::set_policy(const Lease& lease, const Policy& policy) {
  Entry& entry = *lease.entry_;
  const std::scoped_lock holding(entry.holding);
  {
    const std::scoped_lock lock(mutex_);
    const std::uint64_t wanted = policy::memory_on_host(policy);
    const std::uint64_t more = wanted - std::min<std::uint64_t>(entry.memory, wanted);
    if (entry.has_sandbox && more > 0 &&
        !(tenant_has_memory(entry.tenant, more) && server_has_memory(more))) {
      return at_cap(Refusal::Cap::Tenant, "there is no memory for the running sandbox to grow",
                    "Stop this session or another first.");
    }
    entry.memory += more;
  }
  const Result<> replaced = entry.session.set_policy(policy);
  entry.memory = policy::memory_on_host(TRY(entry.session.policy()));
  TRY(replaced);
  return {};
}

Result<> Registry::remove(const std::string& id) {
  // If this fails, as it may on a full disk, the tokens still go with the session's directory.
  (void)revoke_tokens(host_, id);
  hooks_.end_requests(id);
  Result<> removed = Session::remove(host_, id);
  close(id);
  note_freed(id);
  return removed;
}

void Registry::close(const std::string& id) {
  // It is declared before the lock, so that its sandbox stops after the lock is released.
  decltype(entries_)::node_type dropped;
  const std::scoped_lock lock(mutex_);
  dropped = entries_.extract(id);
}

void Registry::note_stop(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  Entry& entry = *found->second;
  entry.was_stopped = true;
  entry.was_seen_running = false;
  entry.counted_cpu = {};
  // The end of this lease, and of any other, looks at whether the sandbox runs.
  const Capped<Lease> look = admit(found->second, Need::Storage, 0);
  lock.unlock();
}

std::vector<std::shared_ptr<Registry::Entry>> Registry::entries_where(const Filter& fits) {
  std::vector<std::shared_ptr<Entry>> found;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (fits(*entry)) found.push_back(entry);
  }
  return found;
}

}  // namespace hutch::registry
