#pragma once

#include "base/http/message.hpp"
#include "hutch/session.hpp"
#include "service/json/json.hpp"

namespace hutch::rest {

using json::Json;

/// An error with a status of its own choosing, which rides in `system_error` as a negative number.
sys::Failure refuse(int status, ErrorCode code, std::string message, std::string hint = {});
int status_of(const Error& error);

/// One request and its response.
class Exchange {
 public:
  static constexpr std::size_t kMaxJson = 16 << 20;

  Exchange(http::Stream& stream, http::Reader& reader, http::Head head);

  [[nodiscard]] const http::Head& head() const { return head_; }
  [[nodiscard]] std::string_view path() const;

  /// An error if it is badly encoded, or is absent and there is no `otherwise`.
  [[nodiscard]] Result<std::string> query(std::string_view name,
                                          const char* otherwise = nullptr) const;
  [[nodiscard]] bool client_has_gone() const { return failed_ || stream_.peer_has_gone(); }

  /// The body, which has to arrive at 16 KiB a second or better after its first half minute.
  Source body();

  /// An empty body is an empty object.
  Result<Json> json_body();

  void add_field(std::string name, std::string value) {
    extra_.emplace_back(std::move(name), std::move(value));
  }
  void reply(int status, std::string_view type, std::string_view content);
  void reply(int status, const Json& content) {
    reply(status, "application/json", json::dump(content));
  }
  void reply(const Error& error);

  /// The first piece starts a response of 200, whose end `end_stream` marks.
  Result<> stream(std::string_view type, std::string_view piece);
  void end_stream(std::string_view type);

  /// 0 until the response has begun.
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] bool can_be_followed() const { return !failed_ && !closes_ && !streaming_; }

 private:
  static constexpr std::chrono::seconds kHeadStart{30};

  std::string begin(int status, std::string_view type, std::optional<std::size_t> length);
  Result<> send(std::string_view bytes);

  http::Stream& stream_;
  http::Reader& reader_;
  http::Head head_;
  std::vector<std::pair<std::string, std::string>> extra_;
  sys::Clock::duration time_to_send_ = kHeadStart;
  int status_ = 0;
  bool streaming_ = false;
  bool closes_ = false;
  bool failed_ = false;
};

}  // namespace hutch::rest
