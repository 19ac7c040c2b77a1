#pragma once

#include "base/sys/text.hpp"
#include "front/envd/envd.hpp"

namespace hutch::envd {

using json::Json;
using rest::Handled;

/// A request that has been let into its sandbox.
class Call {
 public:
  Call(rest::Request& request, Sandbox sandbox);

  [[nodiscard]] rest::Exchange& exchange() const { return request_.exchange; }
  [[nodiscard]] const Sandbox& sandbox() const { return sandbox_; }

  Handled<Json> perform(std::string_view operation, const Json& arguments,
                        rest::Streams streams = {}) const;

  Handled<> choose_user(const std::string& name);

  /// It is empty for the sandbox's usual user.
  [[nodiscard]] const std::string& user() const { return user_; }

  /// A client's path in the table's terms. A relative one starts at the user's home.
  [[nodiscard]] std::string locate(const std::string& path) const;

  /// How long the client waits for the whole response, if it has said.
  [[nodiscard]] std::optional<std::chrono::milliseconds> timeout() const { return timeout_; }

  [[nodiscard]] Result<> check_session() const { return request_.check_still_allowed(); }

  /// Fails once nobody waits for the response, or the server or the session is going.
  [[nodiscard]] Handled<> check_wanted() const;

  /// The next message of a request that is a stream, or nothing at its end.
  Handled<std::optional<Json>> receive();

  /// Adds a message to a response that is a stream.
  Handled<> send(const Json& message);

  /// Sends `message` if the stream has been quiet for as long as the client allows.
  Handled<> keep_alive(const Json& message);

 private:
  Handled<> await_message() const;

  rest::Request& request_;
  Sandbox sandbox_;
  std::string user_;
  std::string home_ = "~";
  Source body_;
  bool has_received_ = false;
  std::optional<std::chrono::milliseconds> timeout_;
  std::chrono::seconds longest_quiet_;
  sys::Instant started_ = sys::Clock::now();
  sys::Instant last_sent_ = started_;
};

inline constexpr const char* kStreamType = "application/connect+json";

/// The statuses of the problems that only this front has. Others follow from their errors.
enum Status : std::uint16_t {
  kAlreadyExists = 412,
  kUnimplemented = 501,
  kSandboxGone = 502,
  kDeadlineExceeded = 504,
};

inline tl::unexpected<rest::Problem> invalid(std::string message, std::string hint = {}) {
  return rest::refuse(400, ErrorCode::InvalidArgument, std::move(message), std::move(hint));
}

inline tl::unexpected<rest::Problem> unsupported(const std::string& what) {
  return rest::refuse(kUnimplemented, ErrorCode::InvalidArgument, "hutch does not support " + what);
}

/// Checks the types of those members of a message that are `known`. Protobuf ignores the others.
Handled<> check_members(const Json& message, std::initializer_list<api::Parameter> known);

inline bool is_true(const Json& message, std::string_view name) {
  return json::member(message, name) == Json(true);
}

}  // namespace hutch::envd
