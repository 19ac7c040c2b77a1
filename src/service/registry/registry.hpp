#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>

#include "base/sys/clock.hpp"
#include "hutch/pool.hpp"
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
};

/// What a request needs of its session. Each includes those before it.
enum class Need : std::uint8_t {
  Storage,         ///< It does not start the sandbox.
  Sandbox,         ///< It starts the sandbox, so memory is set aside for that.
  Command,         ///< It runs a command, which counts towards the caps on commands.
  LastingCommand,  ///< Its command outlives the request, so the session has to stay open.
};

/// What the registry needs from the server that it works for.
struct Hooks {
  /// Ends the requests under way for a session that is being deleted.
  std::function<void(const std::string& id)> end_requests;

  /// How many descriptors to leave free for connections that may yet arrive.
  std::function<std::size_t()> reserved_descriptors;

  /// Hears why a sandbox for the pool did not start.
  std::function<void(const Error&)> report_pool_failure;
};

/// The sessions that a server has open, and the caps on them. It is thread-safe.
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

  /// No session may have a wider policy than `ceiling`. Unless that names an image, a session may
  /// have any image of the home.
  Registry(Host host, Policy ceiling, Caps caps, Hooks hooks)
      : host_(std::move(host)),
        ceiling_(std::move(ceiling)),
        caps_(caps),
        hooks_(std::move(hooks)) {}

  [[nodiscard]] const Host& host() const { return host_; }

  /// Refuses, without waiting, if the request would pass a cap.
  Capped<Lease> lease(const std::string& id, Need need);

  /// Makes a session by calling `make`, if there is room for another.
  Capped<Session> add(const std::function<Result<Session>()>& make);

  /// Makes the session `id`, if there is room for another, or opens it if another request has just
  /// made it. With the ceiling as its policy, it gets one of the pool's sandboxes if any is ready.
  Capped<Session> create(const std::string& id, const Policy& policy);

  /// Fills the pool, if the caps ask for one. Call it before the first request.
  Result<> start_pool();
  void close_pool();

  /// Revokes the session's tokens, ends its requests and deletes it, in that order.
  Result<> remove(const std::string& id);

  /// The ceiling with a client's TOML on top, if that only narrows it.
  [[nodiscard]] Result<Policy> narrowed(std::string_view toml) const;

  /// Closes the sessions that have had no request for `idle`, which stops their sandboxes. Records
  /// on disk that the others are in use.
  void close_idle(std::chrono::milliseconds idle);
  void close(const std::string& id);

  [[nodiscard]] Load load();

  /// Fails if there are too few descriptors to start a sandbox, and no session can be closed.
  Result<> check_health();

 private:
  struct Entry {
    Entry(Session opened, std::uint64_t limit) : session(std::move(opened)), memory(limit) {}

    /// Whether closing it would end no request, job or interpreter, as far as is known.
    [[nodiscard]] bool is_closable() const { return requests == 0 && !has_lasting_processes; }

    Session session;
    std::atomic<std::uint64_t> memory;
    std::atomic<bool> has_sandbox = false;
    std::atomic<bool> was_seen_running = false;
    bool has_lasting_processes = false;
    std::size_t requests = 0;
    std::size_t commands = 0;
    sys::Instant last_used = sys::Clock::now();
  };

  [[nodiscard]] Result<> check_within_ceiling(const Policy& policy) const;
  Result<std::shared_ptr<Entry>> find(const std::string& id);
  Capped<Lease> admit(const std::string& id, Need need, std::size_t descriptors);

  /// Closes idle sessions, other than `keep`, until `descriptors` more can be opened.
  Capped<> make_room(std::size_t descriptors, const std::string& keep = {});

  /// Gives nothing if the session has to be made in the usual way.
  std::optional<Session> take_from_pool(const std::string& id);

  // These are called with the mutex held.
  [[nodiscard]] bool has_room(std::size_t descriptors) const;
  [[nodiscard]] bool has_memory(std::uint64_t limit) const;
  [[nodiscard]] Load current_load() const;

  const Host host_;
  const Policy ceiling_;
  const Caps caps_;
  const Hooks hooks_;
  std::shared_ptr<session::Standby> pool_;  ///< Null if there is none.
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  Reservations reservations_;
  std::size_t commands_ = 0;
  std::size_t being_made_ = 0;
  sys::Instant last_idle_check_;
};

}  // namespace hutch::registry
