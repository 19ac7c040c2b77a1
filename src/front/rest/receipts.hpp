#pragma once

#include "base/sys/dir.hpp"
#include "front/rest/exchange.hpp"

namespace hutch::rest {

/// The record, in the session's directory, of a request that came with an Idempotency-Key. It is
/// made before the work starts, so that not even a crash lets the work be done twice.
class Receipt {
 public:
  static Result<Receipt> take(const Session& session, const std::string& key,
                              const std::string& request);

  /// The status and body that the request was answered with before, if it was.
  [[nodiscard]] const std::optional<std::pair<int, Json>>& earlier() const { return earlier_; }

  void complete(int status, const Json& body) const;

 private:
  Receipt(sys::Dir dir, std::string name, std::string heading)
      : dir_(std::move(dir)), name_(std::move(name)), heading_(std::move(heading)) {}
  Result<> read_earlier();

  sys::Dir dir_;
  std::string name_;
  std::string heading_;
  sys::Fd held_;
  std::optional<std::pair<int, Json>> earlier_;
};

/// A token for one session alone. Only its hash is kept, and it ends with the session.
Result<std::string> issue_token(const Session& session);
bool is_token_of(const Host& host, const std::string& id, const std::string& token);

}  // namespace hutch::rest
