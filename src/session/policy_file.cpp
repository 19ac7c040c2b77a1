#include "session/policy_file.hpp"

#include <fcntl.h>

#include "policy/stored.hpp"
#include "session/session_record.hpp"

namespace hutch::session {
namespace {

constexpr const char* kPolicyFile = "policy.toml";

}  // namespace

Result<> PolicyFile::write(const sys::Dir& session, const Policy& policy) {
  return session.replace_file(kPolicyFile, TRY(policy::to_stored(policy)));
}

Result<> PolicyFile::write(NewFiles& session, const Policy& policy) {
  return session.write(kPolicyFile, TRY(policy::to_stored(policy)));
}

Result<Policy> PolicyFile::read(const sys::Dir& session, const std::string& id) {
  Result<sys::Fd> file = session.open_file(kPolicyFile, O_RDONLY);
  if (!file) return unreadable_session(id, file.error());
  const Result<std::string> text =
      sys::read_all(file->get(), kPolicyFile, policy::kMaxStoredToRead);
  if (!text) return unreadable_session(id, text.error());
  Result<Policy> policy = policy::from_stored(*text);
  if (!policy) return damaged_session(id, std::string(kPolicyFile) + ": " + policy.error().message);
  file_ = *std::move(file);
  return policy;
}

Result<bool> PolicyFile::is_current(const sys::Dir& session) const {
  if (!file_) return false;
  // The count of links would not do, since a backup may have made one.
  const Result<struct stat> named = session.status(kPolicyFile);
  return named && named->st_ino == TRY(file_.status()).st_ino;
}

}  // namespace hutch::session
