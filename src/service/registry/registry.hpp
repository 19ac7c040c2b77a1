#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>

#include "base/sys/clock.hpp"
#include "hutch/pool.hpp"
#include "service/registry/caller.hpp"
#include "service/registry/ceilings.hpp"
#include "service/registry/disk_meter.hpp"
#include "service/registry/refusal.hpp"

namespace hutch::session {
class Standby;
}

namespace hutch::registry {

struct Caps {
  std::size_t sessions = 10'000;      ///< Sessions on disk.
  std::size_t commands = 256;         ///< Commands at once.
  std::size_t session_commands = 32;  ///< Commands at once in one session.
  std::size_t pool = 0;               ///< Sandboxes that are kept ready for new sessions.
  double overcommit = 1;  ///< The sandboxes' limits may add up to this many times the total memory.
  std::chrono::milliseconds idle_stop = std::chrono::minutes(15);
};

/// What a request needs of its session. Each includes those before it.
enum class Need : std::uint8_t {
  Storage,         ///< It does not start the sandbox.
  Sandbox,         ///< It starts the sandbox, so memory is set aside for that.
  Command,         ///< It runs a command, which counts towards the caps on commands.
  LastingCommand,  ///< Its command outlives the request, so the session has to stay open.
};

/// A session that is past its ceiling, or whose tenant has used up its disk, may not `Add`.
enum class Use : std::uint8_t { ReadOrRemove, Add };

/// What the registry needs from the server that it works for.
struct Hooks {
  /// Ends the requests under way for a session that is being deleted.
  std::function<void(const std::string& id)> end_requests;

  /// How many descriptors to leave free for connections that may yet arrive.
  std::function<std::size_t()> reserved_descriptors;

  /// Hears why a sandbox for the pool did not start.
  std::function<void(const Error&)> report_pool_failure;

  /// Hears of each sandbox that the server stops unasked. `reason` is one word.
  std::function<void(const std::string& id, const char* reason)> report_stop;
};

/// The sessions that a server has open, and the caps on them. It is thread-safe. Every ID here is
/// the stored one.
class Registry {
 private:
  struct Entry;

  /// Descriptors that an admitted request may be about to open.
  struct Reservation {
    std::size_t descriptors;
    sys::Instant made;
  };
  using Reservations = std::list<Reservation>;

 public:
  /// A request's hold on a session. The session is not idle while a lease on it exists.
  class Lease {
   public:
    Lease(Registry& registry, std::shared_ptr<Entry> entry, bool runs,
          Reservations::iterator reservation)
        : registry_(registry), entry_(std::move(entry)), runs_(runs), reservation_(reservation) {}
    Lease(Lease&&) noexcept = default;
    Lease& operator=(Lease&&) = delete;
    ~Lease();

    [[nodiscard]] Session& session() const { return entry_->session; }

   private:
    friend Registry;

    Registry& registry_;
    std::shared_ptr<Entry> entry_;
    bool runs_;
    Reservations::iterator reservation_;
  };

  struct Load {
    std::size_t sandboxes = 0;
    std::size_t commands = 0;
    std::uint64_t memory = 0;  ///< The sum of the sandboxes' limits.
    std::optional<PoolStats> pool;
  };

  /// What one tenant's sessions use now.
  struct Usage {
    std::size_t running = 0;
    std::size_t paused = 0;
    std::size_t jobs = 0;
    std::uint64_t processes = 0;
    std::uint64_t memory = 0;
    std::uint64_t reserved_memory = 0;
    std::chrono::milliseconds cpu{0};  ///< All that this server has seen them use.
    DiskMeter::Reading disk;
  };

  Registry(Host host, std::shared_ptr<const Directory> directory, Caps caps, Hooks hooks)
      : host_(std::move(host)),
        caps_(caps),
        hooks_(std::move(hooks)),
        directory_(std::move(directory)) {}

  [[nodiscard]] const Host& host() const { return host_; }
  [[nodiscard]] std::shared_ptr<const Directory> directory() const;

  /// The tenant whose session this is, or would be.
  [[nodiscard]] Result<std::shared_ptr<const Tenant>> owner_of(const std::string& id) const;

  /// Holds the session to its ceiling. Refuses, without waiting, if the request would pass a cap.
  Capped<Lease> lease(const std::string& id, Need need, Use use = Use::Add);

  /// Makes the session `id` by calling `make`, if there is room for another.
  Capped<Session> add(const std::string& id, const std::function<Result<Session>()>& make);

  /// Makes the session `id`, if there is room for another, or opens it if another request has just
  /// made it. With the pool's policy, it gets one of the pool's sandboxes if any is ready.
  Capped<Session> create(const std::string& id, const Policy& policy);

  /// Replaces the policy of a leased session, if there is memory for a running sandbox to grow.
  Capped<> set_policy(const Lease& lease, const Policy& policy);

  /// Revokes the session's tokens, ends its requests and deletes it, in that order.
  Result<> remove(const std::string& id);
  void close(const std::string& id);

  /// Closes a session whose sandbox has been stopped, unless a request has started it again.
  void note_stop(const std::string& id);

  /// Has the tenant's disk measured again before the next refusal. `stored` is one of its names.
  void note_freed(const std::string& stored) { disks_.note_freed(std::string(tenant_in(stored))); }

  /// Fails if there are too few descriptors to start a sandbox, and no session can be closed.
  Result<> check_health();

  // The server's upkeep.

  /// Fills a pool for the operator's policy, if the caps ask for one. It replaces any other.
  Result<> start_pool();
  void close_pool();

  /// Takes up new tenants and ceilings, and holds the open sessions to them.
  void reload(std::shared_ptr<const Directory> directory);

  /// Lets the session's jobs and interpreters outlive this process, for the next server to find.
  void keep_across_restarts(const std::string& id);

  /// Opens the sessions that an earlier server left running. Gives how many there were.
  std::size_t take_over();

  /// While a session is wanted, `close_idle` passes over it. It need not be open, or even exist.
  void set_wanted(const std::string& id, bool is_wanted);

  /// Closes the sessions that have had no request for `Caps::idle_stop`, which stops their
  /// sandboxes. Records on disk that the others are in use.
  void close_idle();

  /// Measures the tenants that have a total for disk. Where one is past it, this stops the
  /// sandboxes whose files are still growing.
  void watch_disks(sys::Instant deadline);

  [[nodiscard]] Load load();
  [[nodiscard]] std::map<std::string, Usage> usage_by_tenant();

 private:
  struct Entry {
    explicit Entry(Session opened) : session(std::move(opened)), tenant(tenant_in(session.id())) {}

    Session session;
    const std::string tenant;
    std::atomic<std::uint64_t> memory = 0;
    std::atomic<bool> has_sandbox = false;
    std::atomic<bool> was_seen_running = false;
    std::atomic<bool> is_kept_across_restarts = false;

    // The registry's mutex guards these.
    bool has_lasting_processes = false;  ///< As far as is known without asking its keeper.
    bool was_stopped = false;            ///< It is closed when it has no sandbox and no request.
    std::size_t requests = 0;
    std::size_t commands = 0;
    sys::Instant last_used = sys::Clock::now();
    std::chrono::milliseconds counted_cpu{0};

    // The session was last held to this tenant's ceiling, and then had this policy.
    std::mutex holding;
    std::shared_ptr<const Tenant> held_for;
    Policy held_policy;
    Standing standing;
  };
  using Filter = std::function<bool(const Entry&)>;

  // How many descriptors one request opens, and how many more the start of a sandbox does.
  static constexpr std::size_t kRequestDescriptors = 16;
  static constexpr std::size_t kStartDescriptors = 32;

  Result<std::shared_ptr<Entry>> find(const std::string& id);

  /// With `retry`, a session that could not be held before is tried again.
  Standing hold(Entry& entry, bool retry);
  Capped<Lease> admit(const std::shared_ptr<Entry>& entry, Need need, std::size_t descriptors);
  Result<> check_disk(const Tenant& tenant);

  /// Closes idle sessions, other than `keep`, until `descriptors` more can be opened.
  Capped<> make_room(std::size_t descriptors, const std::string& keep = {});

  /// Closes the session that has been idle the longest, of those that `fits` and have no work.
  bool close_one_idle(const Filter& fits, const char* reason);

  /// Lets go of a session that is no longer among the entries, so that its sandbox stops.
  void release(Entry& entry, const char* reason);

  /// Stops a sandbox that may have work, and reports that.
  void force_stop(Session& session, const char* reason);

  /// Gives nothing if the session has to be made in the usual way.
  std::optional<Session> take_from_pool(const std::string& id, const Policy& policy);

  [[nodiscard]] std::vector<std::shared_ptr<Entry>> entries_where(const Filter& fits);
  void count_cpu(Entry& entry, std::chrono::milliseconds since_start);

  // These are called with the mutex held.
  [[nodiscard]] bool is_listed(const Entry& entry) const;
  [[nodiscard]] bool has_room(std::size_t descriptors) const;
  [[nodiscard]] bool server_has_memory(std::uint64_t limit) const;
  [[nodiscard]] bool tenant_has_memory(const std::string& tenant, std::uint64_t limit) const;
  [[nodiscard]] Totals totals_of(const std::string& tenant) const;
  [[nodiscard]] Load load_of(const Filter& fits) const;

  const Host host_;
  const Caps caps_;
  const Hooks hooks_;
  DiskMeter disks_{host_};
  mutable std::mutex directory_mutex_;
  std::shared_ptr<const Directory> directory_;
  std::mutex mutex_;
  std::shared_ptr<session::Standby> pool_;  ///< Null if there is none.
  Policy pool_policy_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::set<std::string> wanted_;
  Reservations reservations_;
  std::size_t commands_ = 0;
  std::multiset<std::string> being_made_;  ///< The tenant of each.
  std::map<std::string, std::chrono::milliseconds> cpu_;
  sys::Instant last_idle_check_;
};

}  // namespace hutch::registry
