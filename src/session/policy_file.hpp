#pragma once

#include "hutch/policy.hpp"
#include "session/new_files.hpp"

namespace hutch::session {

/// The file `policy.toml` in a kept session's directory. It is only ever replaced whole, so an
/// open one that no longer has that name is out of date.
class PolicyFile {
 public:
  /// Fails, with nothing changed, unless the policy could be read back.
  static Result<> write(const sys::Dir& session, const Policy& policy);
  static Result<> write(NewFiles& session, const Policy& policy);

  /// Reads the file that is there now, and keeps it open.
  Result<Policy> read(const sys::Dir& session, const std::string& id);

  /// Whether the file has been read, and has not been replaced since.
  [[nodiscard]] Result<bool> is_current(const sys::Dir& session) const;

 private:
  sys::Fd file_;
};

}  // namespace hutch::session
