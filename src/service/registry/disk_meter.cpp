#include "service/registry/disk_meter.hpp"

#include <fcntl.h>

#include <ctime>

#include "audit/format.hpp"
#include "session/history.hpp"
#include "session/protocol.hpp"

namespace hutch::registry {
namespace {

std::int64_t changed(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

/// By tenant. A layer counts once, and for the operator if one of the operator's images has it.
std::map<std::string, std::uint64_t> template_bytes(const std::vector<ImageInfo>& images) {
  std::map<std::string, std::map<std::string, std::uint64_t>> layers;
  for (const ImageInfo& image : images) {
    for (const LayerInfo& layer : image.layers)
      layers[std::string(tenant_in(image.name))][layer.id] = layer.bytes;
  }
  const auto& shared = layers[""];
  std::map<std::string, std::uint64_t> totals;
  for (const auto& [tenant, own] : layers) {
    for (const auto& [id, bytes] : own)
      totals[tenant] += tenant.empty() || !shared.contains(id) ? bytes : 0;
  }
  return totals;
}

}  // namespace

Result<> DiskMeter::measure_session(const std::string& id, Measured& measured) const {
  const auto status_of = [folder = host_.home / "sessions" / id](const char* name) {
    struct stat status {};
    (void)lstat((folder / name).c_str(), &status);
    return status;
  };
  const struct stat log = status_of(audit::kLogFile);
  const std::int64_t snapshots_changed = changed(status_of(session::kSnapshots));
  const bool is_running = S_ISSOCK(status_of(session::kKeeperSocket).st_mode);
  // A record is written before the change that it tells of, so a recent one may not be the end.
  constexpr std::int64_t kSecondsToSettle = 120;
  const bool is_settled = !is_running && log.st_mtime + kSecondsToSettle < std::time(nullptr);
  if (is_settled && !measured.may_have_changed && changed(log) == measured.log_changed &&
      snapshots_changed == measured.snapshots_changed)
    return {};

  const std::shared_ptr<session::Store> store = TRY(session::Store::open(host_, id));
  // A session whose files are being replaced is measured another time.
  const sys::Fd lock = TRY(store->dir().open_file(session::kFilesLock, O_RDWR | O_CREAT));
  TRY(sys::check(flock(lock.get(), LOCK_SH | LOCK_NB), "measure", id));
  const std::uint64_t files = TRY(store->used_in(TRY(store->volume()))).bytes;
  if (snapshots_changed != measured.snapshots_changed) {
    const Result<sys::Dir> snapshots = store->dir().open_dir(session::kSnapshots);
    measured.snapshots = snapshots ? TRY(store->measure(*snapshots)).bytes : 0;
  }
  measured.was_running = is_running;
  measured.files = files;
  measured.log = log.st_size;
  measured.log_changed = changed(log);
  measured.snapshots_changed = snapshots_changed;
  measured.may_have_changed = !is_settled;
  return {};
}

DiskMeter::Account& DiskMeter::account_of(const std::string& tenant) {
  const std::scoped_lock lock(mutex_);
  return accounts_[tenant];
}

void DiskMeter::measure_account(const std::string& tenant, const std::vector<std::string>& ids,
                                sys::Instant began, sys::Instant deadline) {
  Account& account = account_of(tenant);
  const std::scoped_lock turn(account.measuring);
  std::unique_lock lock(mutex_);
  const sys::Instant turn_began = sys::Clock::now();
  std::map<std::string, Measured>& known = account.sessions;
  const std::set<std::string_view> present(ids.begin(), ids.end());
  std::erase_if(known, [&](const auto& named) { return !present.contains(named.first); });
  std::erase_if(account.grown, [&](const std::string& id) { return !present.contains(id); });
  // Those that have waited the longest go first.
  std::vector<std::pair<sys::Instant, std::string>> queue;
  queue.reserve(ids.size());
  for (const std::string& id : ids) queue.emplace_back(known[id].when, id);
  std::ranges::sort(queue);

  for (const auto& [last_time, id] : queue) {
    if (sys::Clock::now() >= deadline) break;
    Measured measured = known[id];
    lock.unlock();
    measured.when = sys::Clock::now();
    // One that cannot be measured now keeps its last reading.
    (void)measure_session(id, measured);
    lock.lock();
    const Measured before = std::exchange(known[id], measured);
    if (before.was_running && measured.was_running && measured.files > before.files)
      account.grown.insert(id);
  }
  Reading reading{account.templates, ids.size()};
  for (const auto& [id, one] : known) reading.bytes += one.files + one.snapshots + one.log;
  readings_[tenant] = reading;
  const sys::Instant now = sys::Clock::now();
  account.measured_from = began;
  account.recent_until =
      now + std::max<sys::Clock::duration>(std::chrono::seconds(1), 10 * (now - turn_began));
}

void DiskMeter::measure(const std::set<std::string>& tenants, sys::Instant deadline) {
  const sys::Instant began = sys::Clock::now();
  const auto entries = sys::Dir::open(host_.home / "sessions").and_then(&sys::Dir::entries);
  if (!entries) return;
  std::map<std::string, std::vector<std::string>> ids;
  for (const sys::Dir::Entry& entry : *entries)
    ids[std::string(tenant_in(entry.name))].push_back(entry.name);
  if (auto templates = Images::list(host_).map(template_bytes)) {
    const std::scoped_lock lock(mutex_);
    for (const std::string& tenant : tenants) accounts_[tenant].templates = (*templates)[tenant];
  }
  auto remaining = static_cast<std::int64_t>(tenants.size());
  for (const std::string& tenant : tenants) {
    const sys::Instant now = sys::Clock::now();
    measure_account(tenant, ids[tenant], began, now + (deadline - now) / remaining--);
  }
}

void DiskMeter::refresh(const std::string& tenant, std::chrono::milliseconds patience) {
  Account& account = account_of(tenant);
  const std::scoped_lock turn(account.refreshing);
  if (const std::scoped_lock lock(mutex_);
      account.freed < account.measured_from && sys::Clock::now() < account.recent_until)
    return;
  measure({tenant}, sys::Clock::now() + patience);
}

void DiskMeter::note_freed(const std::string& tenant) {
  const std::scoped_lock lock(mutex_);
  const auto found = accounts_.find(tenant);
  if (found != accounts_.end()) found->second.freed = sys::Clock::now();
}

DiskMeter::Reading DiskMeter::of(const std::string& tenant) const {
  const std::scoped_lock lock(mutex_);
  const auto found = readings_.find(tenant);
  return found == readings_.end() ? Reading() : found->second;
}

std::vector<std::string> DiskMeter::take_grown(const std::string& tenant) {
  const std::scoped_lock lock(mutex_);
  const std::set<std::string> grown = std::exchange(accounts_[tenant].grown, {});
  return {grown.begin(), grown.end()};
}

}  // namespace hutch::registry
