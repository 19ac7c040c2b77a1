// Making sessions, within the caps on how many there are.

#include "policy/environment.hpp"
#include "service/registry/registry.hpp"
#include "session/home.hpp"
#include "session/standby.hpp"

namespace hutch::registry {

Capped<Session> Registry::add(const std::string& id, const std::function<Result<Session>()>& make) {
  const std::shared_ptr<const Tenant> tenant = TRY(owner_of(id));
  TRY(make_room(kRequestDescriptors));
  TRY(check_disk(*tenant));
  const sys::Dir sessions = TRY(TRY(session::Home::open(host_)).sessions());
  std::unique_lock lock(mutex_);
  if (tenant->totals.sessions) {
    std::size_t count = being_made_.count(tenant->name);
    for (const sys::Dir::Entry& entry : TRY(sessions.entries()))
      count += tenant->owns(entry.name) ? 1 : 0;
    if (count >= *tenant->totals.sessions)
      return at_cap(Refusal::Cap::Tenant, "the tenant has all the sessions that it may",
                    "Delete one first.");
  }
  // A directory's link count is its subdirectories plus two, where the filesystem keeps that.
  const std::size_t links = TRY(sessions.fd().status()).st_nlink;
  const std::size_t count = links >= 2 ? links - 2 : TRY(sessions.entries()).size();
  if (count + being_made_.size() >= caps_.sessions)
    return at_cap(Refusal::Cap::Server, "the server has all the sessions that it may",
                  "Delete one first.");

  const auto place = being_made_.insert(tenant->name);
  lock.unlock();
  Result<Session> made = make();
  lock.lock();
  being_made_.erase(place);
  return TRY(std::move(made));
}

Capped<Session> Registry::create(const std::string& id, const Policy& policy) {
  return add(id, [&]() -> Result<Session> {
    std::optional<Session> taken = take_from_pool(id, policy);
    return taken ? *std::move(taken) : Session::open_or_create(host_, id, policy);
  });
}

std::optional<Session> Registry::take_from_pool(const std::string& id, const Policy& policy) {
  const auto has_memory = [&, limit = policy::memory_on_host(policy)] {
    return server_has_memory(limit) && tenant_has_memory(std::string(tenant_in(id)), limit);
  };
  std::shared_ptr<session::Standby> pool;
  if (const std::scoped_lock lock(mutex_); pool_ && policy == pool_policy_ && has_memory())
    pool = pool_;
  // A session that takes a sandbox needs descriptors for the start of its replacement.
  if (!pool || !make_room(kRequestDescriptors + kStartDescriptors)) return std::nullopt;
  std::optional<session::ReadySandbox> ready = pool->take();
  if (!ready) return std::nullopt;
  Result<Session> made = std::move(*ready).into_kept(id);
  // The sandbox may just have died, or the ID have been taken. Any other error will come again.
  if (!made) return std::nullopt;

  // Only the entry keeps the sandbox up. Without one, it stops when this request ends.
  const auto entry = std::make_shared<Entry>(*made);
  entry->memory = policy::memory_on_host(policy);
  entry->has_sandbox = true;
  const std::scoped_lock lock(mutex_);
  if (has_memory()) entries_.try_emplace(id, entry);
  return *std::move(made);
}

Result<> Registry::start_pool() {
  const Policy policy = directory()->find("")->ceiling;
  if (const std::scoped_lock lock(mutex_); caps_.pool == 0 || (pool_ && pool_policy_ == policy))
    return {};
  close_pool();
  auto pool = std::make_shared<session::Standby>(host_, policy, session::ReadySandbox::for_kept,
                                                 hooks_.report_pool_failure);
  TRY(pool->fill(caps_.pool));
  const std::scoped_lock lock(mutex_);
  pool_.swap(pool);
  pool_policy_ = policy;
  return {};
}

void Registry::close_pool() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<session::Standby> pool = std::exchange(pool_, nullptr);
  lock.unlock();
  if (pool) pool->close();
}

}  // namespace hutch::registry
