#pragma once

#include <set>

#include "base/sys/dir.hpp"
#include "session/home.hpp"
#include "session/new_files.hpp"

namespace hutch::session {

/// The file `session` in a kept session's directory: who the session is, and when it was made.
struct SessionRecord {
  sys::Owner user;
  std::int64_t created = 0;
  std::string workspace;  ///< The caller's own directory, if the session works in one.
  bool has_image = false;

  static Result<SessionRecord> read(const sys::Dir& session, const std::string& id);
  [[nodiscard]] Result<> write(NewFiles& session) const;
};

/// The uids in the records of all of a home's kept sessions.
Result<std::set<uid_t>> recorded_users(const Home& home);

sys::Failure no_such_session(const std::string& id);
sys::Failure damaged_session(const std::string& id, const std::string& why);

/// The error for a file of the session that could not be read. It is `SessionDamaged`, unless the
/// cause lies with the host.
sys::Failure unreadable_session(const std::string& id, const Error& cause);

}  // namespace hutch::session
