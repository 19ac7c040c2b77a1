#pragma once

#include "base/sys/dir.hpp"
#include "front/rest/exchange.hpp"

namespace hutch::rest {

/// The record, in the session's directory, of a request that came with an Idempotency-Key. It is
/// written before the work starts, so that not even a crash lets the work be done twice.
class Receipt {
 public:
  struct Answer {
    int status;
    Json body;
  };

  /// Finds the key's receipt, or makes one if the session has room for it.
  static Handled<Receipt> take(const Session& session, const std::string& key,
                               const std::string& request);

  /// How the request was answered before, if it was.
  [[nodiscard]] const std::optional<Answer>& earlier() const { return earlier_; }

  /// Stores the answer for retries. If it does not fit, they get an error that says so.
  void complete(int status, const Json& body) const;

 private:
  Receipt(sys::Dir dir, std::string heading) : dir_(std::move(dir)), heading_(std::move(heading)) {}
  Handled<> read_earlier();

  sys::Dir dir_;
  std::string heading_;
  sys::Fd file_;  ///< It is locked for as long as the request runs.
  std::optional<Answer> earlier_;
};

}  // namespace hutch::rest
