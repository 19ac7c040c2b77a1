#pragma once

#include <set>

#include "audit/time.hpp"
#include "hutch/policy.hpp"
#include "service/json/json.hpp"

namespace hutch::e2b {

using json::Json;

/// A place where `run_code` keeps state between calls.
struct Context {
  std::string id;
  std::string language;  ///< "python" or "bash".
  std::string cwd;
  std::uint64_t count = 0;  ///< How many cells a shell has run. An interpreter counts its own.
};

/// What E2B's API knows of a sandbox that its session does not. A session is an E2B sandbox if it
/// has one. It is kept in the session's directory, which no command can see.
struct Record {
  std::string template_name;
  bool has_system = false;  ///< Whether its image has programs and users of its own.
  Environment variables;

  /// The session token that its clients are given. It is kept because `connect` gives it out again
  /// and files' URLs are signed with it.
  std::string access_token;

  /// A hash of the API key and the Idempotency-Key that made it, and one of that request's body.
  std::string retry_key, retry_body;

  audit::Time started;
  audit::Time ends;  ///< When it times out, or when it was paused.
  std::chrono::seconds timeout{0};
  bool is_paused = false;
  bool kept_memory = true;  ///< Whether the last pause froze its processes, or ended them.
  bool auto_pause = false;
  bool auto_pause_keeps_memory = true;
  bool auto_resume = false;
  std::optional<std::chrono::seconds> retention;  ///< How long it may stay paused.

  Json size = Json::object();     ///< `cpuCount`, `memoryMB` and `diskSizeMB`.
  Json network = Json::object();  ///< `allowOut` and `denyOut`, as they were asked for.
  std::optional<bool> internet;   ///< `allow_internet_access`, as it was asked for.
  std::set<std::string> snapshots;
  std::vector<Context> contexts;

  /// When it next has to be paused or deleted, if ever.
  [[nodiscard]] std::optional<audit::Time> due() const;

  /// Whether its time is up, so that it only remains to delete it.
  [[nodiscard]] bool has_expired() const;

  /// Makes it a running sandbox that times out after `chosen`.
  void run_for(std::chrono::seconds chosen);
  void mark_paused(bool keeps_memory);
};

/// `SessionNotFound` if there is no such directory, or it has no record.
Result<Record> read_record(const std::filesystem::path& session);
Result<> write_record(const std::filesystem::path& session, const Record& record);

}  // namespace hutch::e2b
