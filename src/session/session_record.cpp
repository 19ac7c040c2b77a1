#include "session/session_record.hpp"

#include "base/sys/text.hpp"
#include "base/sys/transient.hpp"

namespace hutch::session {
namespace {

constexpr const char* kSessionRecord = "session";

/// A session on an image has format 3. Any other has format 2 if it has the file `kWorkspacePath`,
/// and otherwise format 1.
constexpr std::uint64_t kSessionFormat = 3;
constexpr const char* kWorkspacePath = "workspace.path";

std::optional<std::uint64_t> number_in(std::string_view record, const char* key) {
  return sys::to_integer(sys::field(sys::without_bom(record), key).value_or(""));
}

}  // namespace

Result<SessionRecord> SessionRecord::read(const sys::Dir& session, const std::string& id) {
  const Result<std::string> text = session.read(kSessionRecord);
  if (!text) return unreadable_session(id, text.error());
  const auto format = number_in(*text, "format");
  const auto uid = number_in(*text, "user");
  const auto created = number_in(*text, "created");
  if (format > kSessionFormat) {
    return sys::fail(ErrorCode::SessionDamaged,
                     "the session " + sys::quoted(id) + " has a newer format",
                     "Open it with the release of hutch that made it, or a later one.");
  }
  if (!format || !uid || !created) return damaged_session(id, "its record is unreadable");
  const std::uint64_t gid = number_in(*text, "group").value_or(*uid);
  const bool has_workspace = format == 2 || number_in(*text, "own_workspace") == 1;
  const Result<std::string> workspace =
      has_workspace ? session.read(kWorkspacePath) : std::string();
  if (!workspace) return unreadable_session(id, workspace.error());
  if (has_workspace && !workspace->starts_with('/'))
    return damaged_session(id, "the path of its workspace is unreadable");
  return SessionRecord{{static_cast<uid_t>(*uid), static_cast<gid_t>(gid)},
                       static_cast<std::int64_t>(*created),
                       *workspace,
                       format == 3};
}

Result<> SessionRecord::write(NewFiles& session) const {
  if (!workspace.empty()) TRY(session.write(kWorkspacePath, workspace));
  const std::uint64_t plain_format = workspace.empty() ? 1 : 2;
  std::string text = "format " + std::to_string(has_image ? kSessionFormat : plain_format) +
                     "\nuser " + std::to_string(user.uid) + "\ncreated " + std::to_string(created) +
                     "\n";
  if (geteuid() == 0 && user.gid != user.uid) text += "group " + std::to_string(user.gid) + "\n";
  if (has_image && !workspace.empty()) text += "own_workspace 1\n";
  return session.write(kSessionRecord, text);
}

Result<std::set<uid_t>> recorded_users(const Home& home) {
  const sys::Dir sessions = TRY(home.sessions());
  std::set<uid_t> uids;
  for (const sys::Dir::Entry& entry : TRY(sessions.entries())) {
    const Result<std::string> record = sessions.read(entry.name + "/" + kSessionRecord);
    if (!record && sys::is_transient(record.error())) return sys::Failure(record.error());
    if (const auto uid = number_in(record.value_or(""), "user")) uids.insert(*uid);
  }
  return uids;
}

sys::Failure no_such_session(const std::string& id) {
  return sys::fail(ErrorCode::SessionNotFound, "there is no session " + sys::quoted(id),
                   "`hutch session list` shows the sessions.");
}

sys::Failure damaged_session(const std::string& id, const std::string& why) {
  return sys::fail(ErrorCode::SessionDamaged,
                   "the session " + sys::quoted(id) + " is damaged: " + why);
}

sys::Failure unreadable_session(const std::string& id, const Error& cause) {
  return sys::is_transient(cause) ? sys::Failure(cause) : damaged_session(id, cause.message);
}

}  // namespace hutch::session
