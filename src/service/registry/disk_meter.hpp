#pragma once

#include <mutex>

#include "base/sys/clock.hpp"
#include "hutch/host.hpp"
#include "service/registry/tenant.hpp"

namespace hutch::registry {

/// What each tenant's sessions, snapshots, audit logs and templates take on disk. A session is
/// measured again only if it is running or has been used since. It is thread-safe.
class DiskMeter {
 public:
  explicit DiskMeter(Host host) : host_(std::move(host)) {}

  struct Reading {
    std::uint64_t bytes = 0;
    std::size_t sessions = 0;
  };

  /// Brings the readings of these tenants up to date, as far as it gets by `deadline`. A later call
  /// goes on from there.
  void measure(const std::set<std::string>& tenants, sys::Instant deadline = sys::kNever);

  /// Measures one tenant, unless its reading is recent and it has freed nothing since. Callers that
  /// come together share one measurement.
  void refresh(const std::string& tenant, std::chrono::milliseconds patience);
  void note_freed(const std::string& tenant);

  /// As it was last measured. It does not wait for a measurement.
  [[nodiscard]] Reading of(const std::string& tenant) const;

  /// The tenant's sessions whose files have grown while they ran, since this was last asked.
  std::vector<std::string> take_grown(const std::string& tenant);

 private:
  struct Measured {
    std::uint64_t files = 0;
    std::uint64_t snapshots = 0;
    std::uint64_t log = 0;
    std::int64_t log_changed = 0;  ///< In nanoseconds since 1970.
    std::int64_t snapshots_changed = 0;
    bool may_have_changed = true;
    bool was_running = false;
    sys::Instant when;
  };
  struct Account {
    std::map<std::string, Measured> sessions;
    std::set<std::string> grown;
    std::uint64_t templates = 0;
    sys::Instant measured_from;  ///< When the last measurement began.
    sys::Instant recent_until;
    sys::Instant freed;

    // These are taken in this order, and before the meter's own mutex.
    std::mutex refreshing;
    std::mutex measuring;
  };

  Result<> measure_session(const std::string& id, Measured& measured) const;
  void measure_account(const std::string& tenant, const std::vector<std::string>& ids,
                       sys::Instant began, sys::Instant deadline);
  Account& account_of(const std::string& tenant);

  const Host host_;
  mutable std::mutex mutex_;
  std::map<std::string, Account> accounts_;
  std::map<std::string, Reading> readings_;
};

}  // namespace hutch::registry
