#pragma once

#include "base/http/message.hpp"
#include "front/rest/problem.hpp"
#include "hutch/session.hpp"
#include "service/json/json.hpp"

namespace hutch::rest {

using json::Json;

/// One request and its response.
class Exchange {
 public:
  static constexpr std::size_t kMaxJson = 16 << 20;

  Exchange(http::Stream& stream, http::Reader& reader, http::Head head);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// Once `check` fails, reading the body fails too, and any wait for the client ends within a
  /// second.
  void continue_while(std::function<Result<>()> check);

  /// For a body, in either direction, that flows only when there is something to say. The client
  /// then has no rate to keep up, and each wait for it may last this long.
  void allow_pauses(std::chrono::seconds longest);

  [[nodiscard]] const http::Head& head() const { return head_; }
  [[nodiscard]] std::string_view path() const;

  /// A parameter of the query, if it is there. It is an error if it is badly encoded.
  [[nodiscard]] Result<std::optional<std::string>> query(std::string_view name) const;
  [[nodiscard]] bool client_has_gone() const { return failed_ || stream_.peer_has_gone(); }

  Source body();

  /// An empty body is an empty object. `hold` is told as the body grows, and may refuse it.
  Handled<Json> json_body(const std::function<Handled<>(std::size_t bytes)>& hold);

  void add_field(std::string name, std::string value) {
    extra_.emplace_back(std::move(name), std::move(value));
  }
  void reply(int status, std::string_view type, std::string_view content);
  void reply(int status, const Json& content) {
    reply(status, "application/json", json::dump(content));
  }
  void reply(const Problem& problem);

  /// Sends a piece of a response. The first piece starts the response, with the status 200.
  Result<> stream(std::string_view type, std::string_view piece);
  void end_stream(std::string_view type);

  /// For a proxy, which reads the body and writes the response by itself. It then has to call
  /// `record_reply`, to say what it sent and whether the connection can take another request.
  [[nodiscard]] http::Stream& connection() const { return stream_; }
  [[nodiscard]] http::Reader& reader() const { return reader_; }
  void record_reply(int status, bool keeps_alive) {
    status_ = status;
    closes_ = !keeps_alive;
  }

  /// 0 until the response has begun.
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] bool can_keep_alive() const { return !failed_ && !closes_ && !streaming_; }

 private:
  /// A client has to move a body at 16 KiB a second, and may fall this far behind that rate. It
  /// cannot save up more time than this by being fast at first.
  static constexpr std::chrono::seconds kLongestLag{30};

  /// How long that rate allows for this many bytes.
  static std::chrono::microseconds time_for(std::size_t bytes);

  /// Calls `move` with a deadline on the stream, and takes the time that it used from `time_left`.
  template <class Move>
  auto at_pace(sys::Clock::duration& time_left, std::size_t bytes, Move move);

  std::string begin(int status, std::string_view type, std::optional<std::size_t> length);
  Result<> send(std::string_view bytes);

  http::Stream& stream_;
  http::Reader& reader_;
  http::Head head_;
  std::vector<std::pair<std::string, std::string>> extra_;
  std::function<Result<>()> check_ = [] { return Result<>(); };
  sys::Clock::duration time_to_receive_ = kLongestLag;
  sys::Clock::duration time_to_send_ = kLongestLag;
  std::optional<std::chrono::milliseconds> usual_pause_;  ///< Set while pauses are allowed.
  int status_ = 0;
  bool streaming_ = false;
  bool closes_ = false;
  bool failed_ = false;
};

}  // namespace hutch::rest
