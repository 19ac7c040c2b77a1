// Finding memory and descriptors for a request, by stopping idle sandboxes if need be.

#include "service/registry/descriptors.hpp"
#include "service/registry/registry.hpp"
#include "session/activity.hpp"

namespace hutch::registry {
namespace {

/// These stay free, so that the operator can always list and delete sessions.
constexpr std::size_t kSpareDescriptors = 24;

/// After this long, a request has opened its descriptors and they show in the count of open ones.
constexpr std::chrono::seconds kTimeToOpen{1};

bool has_work(const session::Activity& activity) {
  return activity.commands + activity.jobs + activity.interpreters > 0 || activity.stays_up;
}

}  // namespace

bool Registry::server_has_memory(std::uint64_t limit) const {
  if (!host_.total_memory) return true;
  const std::uint64_t wanted = load_of([](const Entry&) { return true; }).memory + limit;
  return static_cast<double>(wanted) <= static_cast<double>(*host_.total_memory) * caps_.overcommit;
}

bool Registry::tenant_has_memory(const std::string& tenant, std::uint64_t limit) const {
  const std::optional<std::uint64_t> total = totals_of(tenant).memory;
  const auto is_its = [&](const Entry& entry) { return entry.tenant == tenant; };
  return !total || load_of(is_its).memory + limit <= *total;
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

bool Registry::close_one_idle(const Filter& fits, const char* reason) {
  struct Candidate {
    std::weak_ptr<Entry> entry;
    bool had_work;  ///< Its jobs may have ended, but their results may not have been read.
    sys::Instant last_used;
  };
  std::vector<Candidate> candidates;
  std::unique_lock lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry->requests == 0 && fits(*entry))
      candidates.push_back({entry, entry->has_lasting_processes, entry->last_used});
  }
  lock.unlock();
  std::ranges::sort(candidates, {},
                    [](const Candidate& one) { return std::pair(one.had_work, one.last_used); });

  for (const Candidate& candidate : candidates) {
    const std::shared_ptr<Entry> entry = candidate.entry.lock();
    // Another request has closed it, which may have made enough room.
    if (!entry) return true;
    // What a command leaves running can become a job without any request having started one.
    const Result<session::Activity> activity = session::activity_of(entry->session);
    if (!activity && is_descriptor_shortage(activity.error())) return false;
    const bool is_gone = !activity && activity.error().code == ErrorCode::SessionNotFound;
    const bool is_working = !is_gone && (!activity || has_work(*activity));
    lock.lock();
    entry->has_lasting_processes |= is_working;
    const bool is_idle =
        !is_working && entry->requests == 0 && entry->last_used == candidate.last_used;
    const bool was_listed = is_idle && is_listed(*entry);
    if (was_listed) entries_.erase(entry->session.id());
    lock.unlock();
    if (was_listed) release(*entry, reason);
    if (is_idle) return true;
  }
  return false;
}

Capped<> Registry::make_room(std::size_t descriptors, const std::string& keep) {
  const auto is_short = [&] {
    const std::scoped_lock lock(mutex_);
    return !has_room(descriptors);
  };
  while (is_short()) {
    if (!close_one_idle([&](const Entry& entry) { return entry.session.id() != keep; },
                        "descriptors"))
      return tl::make_unexpected(Refusal(descriptor_shortage(), Refusal::Cap::Server));
  }
  return {};
}

Result<> Registry::check_health() {
  const std::scoped_lock lock(mutex_);
  const auto is_closable = [](const auto& named) {
    return named.second->requests == 0 && !named.second->has_lasting_processes;
  };
  if (has_room(kRequestDescriptors + kStartDescriptors) ||
      (std::ranges::any_of(entries_, is_closable) && free_descriptors() >= kSpareDescriptors))
    return {};
  return sys::Failure(descriptor_shortage());
}

}  // namespace hutch::registry
