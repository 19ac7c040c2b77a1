// Adding up what the open sessions use.

#include "service/registry/registry.hpp"
#include "session/activity.hpp"
#include "session/standby.hpp"

namespace hutch::registry {

Registry::Load Registry::load_of(const Filter& fits) const {
  Load load;
  for (const auto& [id, entry] : entries_) {
    if (!entry->has_sandbox || !fits(*entry)) continue;
    ++load.sandboxes;
    load.commands += entry->commands;
    load.memory += entry->memory;
  }
  return load;
}

Registry::Load Registry::load() {
  const std::scoped_lock lock(mutex_);
  Load load = load_of([](const Entry&) { return true; });
  load.commands = commands_;
  if (pool_) load.pool = pool_->stats();
  return load;
}

void Registry::count_cpu(Entry& entry, std::chrono::milliseconds since_start) {
  const std::scoped_lock lock(mutex_);
  const std::chrono::milliseconds counted = std::exchange(entry.counted_cpu, since_start);
  // A lower figure than last time means that the sandbox has started again.
  cpu_[entry.tenant] += since_start >= counted ? since_start - counted : since_start;
}

std::map<std::string, Registry::Usage> Registry::usage_by_tenant() {
  std::map<std::string, Usage> all;
  const std::shared_ptr<const Directory> known = directory();
  for (const auto& [name, tenant] : known->tenants()) all[name];
  for (const auto& entry :
       entries_where([](const Entry& open) { return open.has_sandbox.load(); })) {
    Usage& usage = all[entry->tenant];
    usage.reserved_memory += entry->memory;
    const Result<session::Activity> activity = session::activity_of(entry->session);
    if (!activity) continue;
    const SessionStats& stats = activity->stats;
    usage.running += stats.state == SessionState::Running ? 1 : 0;
    usage.paused += stats.state == SessionState::Paused ? 1 : 0;
    usage.jobs += activity->jobs;
    usage.processes += stats.processes;
    usage.memory += stats.memory;
    count_cpu(*entry, stats.cpu);
  }
  std::set<std::string> names;
  for (const auto& [name, usage] : all) names.insert(name);
  disks_.measure(names, sys::Clock::now() + std::chrono::seconds(1));
  const std::scoped_lock lock(mutex_);
  for (auto& [name, usage] : all) {
    usage.cpu = cpu_[name];
    usage.disk = disks_.of(name);
  }
  return all;
}

}  // namespace hutch::registry
