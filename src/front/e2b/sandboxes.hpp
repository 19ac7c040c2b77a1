#pragma once

#include <thread>

#include "front/e2b/record.hpp"
#include "front/rest/front.hpp"

namespace hutch::e2b {

/// The records of a server's E2B sandboxes, and the thread that acts on their timeouts. Every ID
/// here is the one under which a session is stored. It is thread-safe.
class Sandboxes {
 public:
  /// What is held in memory of each record. The file has the last word.
  struct Summary {
    std::string id;
    std::string access_token;
    std::string retry_key;
    std::optional<audit::Time> due;
    bool is_paused = false;
  };

  explicit Sandboxes(rest::Service& service) : service_(service) {}

  /// Finds the sandboxes that an earlier server left, and starts the thread.
  Result<> start();

  /// `SessionNotFound` if the session is not an E2B sandbox, or has expired.
  [[nodiscard]] Result<Record> read(const std::string& id) const;

  Result<> add(const std::string& id, const Record& record);

  /// Reads a record, lets `change` alter it, and stores it unless that fails. No other change to
  /// the record, and no timeout, comes in between.
  rest::Handled<Record> update(const std::string& id,
                               const std::function<rest::Handled<>(Record&)>& change);
  void forget(const std::string& id);

  [[nodiscard]] std::optional<Summary> find(
      const std::function<bool(const Summary&)>& matches) const;

  [[nodiscard]] std::vector<Summary> all() const;

  /// Whether the sandbox is paused, and this is its access token.
  [[nodiscard]] bool is_paused_for(const std::string& id, const std::string& token) const;

  /// Holds a retry key for as long as the result lasts. Gives null if it is held already.
  std::shared_ptr<void> claim(const std::string& retry_key);

 private:
  [[nodiscard]] std::filesystem::path directory_of(const std::string& id) const;
  [[nodiscard]] std::shared_ptr<std::mutex> mutex_of(const std::string& id);
  void remember(const std::string& id, const Record& record);
  void enforce_timeouts(const std::stop_token& stop);
  Result<> time_out(const std::string& id);

  /// Keeps `--idle-expire` from deleting a sandbox before its timeout.
  void mark_as_used(std::unique_lock<std::mutex>& lock) const;

  struct Entry {
    Summary summary;
    std::shared_ptr<std::mutex> changing = std::make_shared<std::mutex>();
  };

  rest::Service& service_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool has_changed_ = false;
  std::map<std::string, Entry> entries_;
  std::set<std::string> claimed_;
  std::jthread sweeper_;
};

/// The ID by which a sandbox's own clients know it.
inline std::string without_tenant(const std::string& id) { return id.substr(0, id.find('@')); }

}  // namespace hutch::e2b
