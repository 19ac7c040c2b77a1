#pragma once

#include "audit/lines.hpp"
#include "base/sys/dir.hpp"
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

class Reader {
 public:
  /// `directory` is a session's.
  static Result<Reader> open(const std::string& directory);

  /// Nothing at the end, for now: more may be appended. Lines that are not records are passed over.
  Result<std::optional<Json>> next();

 private:
  Reader(sys::Fd file, const std::string& name)
      : file_(std::move(file)), lines_(file_.get(), name) {}

  sys::Fd file_;
  audit::Lines lines_;
};

/// What a record says was stopped, in the form of a result's `blocked`.
std::vector<Json> denials_in(const Json& record);

struct Verdict {
  std::uint64_t records = 0;
  std::uint64_t torn = 0;  ///< Lines that a crash cut short.
  std::string head;        ///< The last hash. Keep it elsewhere to detect a rewritten log.
  std::string problem;     ///< Empty if the chain is whole.
};

Result<Verdict> check_chain(const std::string& directory);

}  // namespace hutch::report
