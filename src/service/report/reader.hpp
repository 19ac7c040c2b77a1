#pragma once

#include "audit/check.hpp"
#include "audit/snapshot.hpp"
#include "base/sys/dir.hpp"
#include "hutch/session.hpp"
#include "service/json/json.hpp"

/// Reading audit logs.
namespace hutch::report {

using json::Json;

/// Which records to show. The default shows all.
struct Filter {
  bool only_blocked = false;
  std::string layer;
  std::string since;        ///< A timestamp.
  std::uint64_t after = 0;  ///< A record's number.

  [[nodiscard]] bool passes(const Json& record) const;
};

/// Gives the records of all of a log's files, in order.
class Reader {
 public:
  /// `directory` is a session's. Reading starts after the record `after`, without reading up to it.
  static Result<Reader> open(const std::string& directory, std::uint64_t after = 0);

  /// The same, but it gives `SessionNotFound` if the session is deleted before the log's end.
  static Result<Reader> open(const Session& session, std::uint64_t after = 0);

  /// Gives nothing at the end of the log, and a later call goes on with what has been appended
  /// since. Lines that are not records are passed over.
  Result<std::optional<Json>> next();

 private:
  /// One file, with its next record.
  struct Source {
    audit::File file;
    audit::Lines lines;
    std::uint64_t after = 0;
    std::optional<Json> pending;
    std::uint64_t sequence = 0;  ///< Of `pending`.

    Result<> fill();
  };

  Reader(sys::Dir dir, std::uint64_t after) : dir_(std::move(dir)), last_(after) {}
  Result<> take_snapshot();
  Result<std::optional<Json>> read_next();
  Result<> add_source(audit::File file);

  sys::Dir dir_;
  std::optional<Session> session_;
  std::uint64_t last_;
  std::vector<Source> sources_;  ///< The first is the main file.
  bool at_end_ = true;
};

/// What a record says was stopped, in the form of a result's `blocked`.
std::vector<Json> denials_in(const Json& record);

using Verdict = audit::Verdict;

Result<Verdict> check_chain(const Session& session);

/// `result`, unless the session has been deleted. A delete moves the directory away before it
/// removes any file, so what was read from there is whole if the session still exists afterwards.
template <class T>
Result<T> unless_deleted(const Session& session, Result<T> result) {
  const Result<SessionInfo> info = session.info();
  if (!info && info.error().code == ErrorCode::SessionNotFound) return sys::Failure(info.error());
  return result;
}

}  // namespace hutch::report
