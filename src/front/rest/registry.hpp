#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "base/sys/clock.hpp"
#include "front/rest/settings.hpp"
#include "service/api/operation.hpp"

namespace hutch::rest {

/// The sessions in use, and the caps on them. It is thread-safe.
class Registry {
 private:
  struct Entry;

 public:
  /// A request's hold on a session, which is not idle while it lasts.
  class Lease {
   public:
    Lease(Registry& registry, std::shared_ptr<Entry> entry, bool runs)
        : registry_(registry), entry_(std::move(entry)), runs_(runs) {}
    Lease(Lease&&) noexcept = default;
    Lease& operator=(Lease&&) = delete;
    ~Lease();

    [[nodiscard]] Session& session() const { return entry_->session; }

   private:
    Registry& registry_;
    std::shared_ptr<Entry> entry_;
    bool runs_;
  };

  enum class Need : std::uint8_t { Files, Sandbox, Command };

  struct Load {
    std::size_t sandboxes = 0;
    std::size_t commands = 0;
    std::uint64_t memory = 0;  ///< The sum of the sandboxes' limits.
  };

  explicit Registry(const Settings& settings) : settings_(settings) {}

  /// 429 or 503, at once, if a cap would be passed.
  Result<Lease> lease(const std::string& id, Need need);

  /// Makes a session through `make`, if there is room for another.
  Result<Session> add(const std::function<Result<Session>()>& make);
  Result<> remove(const std::string& id);

  /// The operator's policy with a client's TOML on top, if that only narrows it.
  [[nodiscard]] Result<Policy> narrowed(std::string_view toml) const;

  /// Lets go of idle sessions, which stops their sandboxes, and marks the others as used.
  void tidy();
  void forget(const std::string& id);
  [[nodiscard]] Load load();

 private:
  struct Entry {
    Entry(Session opened, std::uint64_t limit) : session(std::move(opened)), memory(limit) {}

    Session session;
    std::atomic<std::uint64_t> memory;
    std::atomic<bool> has_sandbox = false;
    std::atomic<bool> was_seen_running = false;
    std::size_t requests = 0;
    std::size_t commands = 0;
    sys::Instant last_used = sys::Clock::now();
  };

  Result<std::shared_ptr<Entry>> find(const std::string& id);
  [[nodiscard]] Load current_load() const;

  const Settings& settings_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::size_t commands_ = 0;
  std::size_t being_made_ = 0;
  sys::Instant tidied_;
};

}  // namespace hutch::rest
