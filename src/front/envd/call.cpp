#include "front/envd/call.hpp"

#include "front/envd/envelopes.hpp"

namespace hutch::envd {

Call::Call(rest::Request& request, Sandbox sandbox)
    : request_(request), sandbox_(std::move(sandbox)), body_(request.exchange.body()) {
  const auto number_in = [&](const char* header) {
    return sys::to_integer(exchange().head().field(header)).value_or(0);
  };
  constexpr std::uint64_t kYear = 365ULL * 24 * 3600 * 1000;
  if (const std::uint64_t milliseconds = number_in("connect-timeout-ms"); milliseconds > 0)
    timeout_ = std::chrono::milliseconds(std::min(milliseconds, kYear));
  const std::uint64_t quiet = number_in("keepalive-ping-interval");
  longest_quiet_ = std::chrono::seconds(quiet == 0 || quiet > 90 ? 90 : quiet);
}

Handled<Json> Call::perform(std::string_view operation, const Json& arguments,
                            rest::Streams streams) const {
  return TRY(rest::perform(request_, operation, arguments, std::move(streams))).data;
}

// Without an image there is one user. Programs name root to be free of permissions, and most of
// what they then do works for that user too. The kernel refuses the rest.
Handled<> Call::choose_user(const std::string& name) {
  if (name.empty() || name == "user" || (name == "root" && !sandbox_.has_image)) return {};
  if (!sandbox_.has_image || name.find('/') != std::string::npos) {
    return rest::refuse(401, ErrorCode::PermissionDenied, "invalid username: " + sys::quoted(name),
                        "Only a sandbox on an image has other users than `user`.");
  }
  user_ = name;
  const std::string home = name == "root" ? "/root" : "/home/" + name;
  const Handled<Json> found = perform("stat_file", {{"path", home}});
  if (found) home_ = home;
  return found || found.error().error.code == ErrorCode::NotFound
             ? Handled<>()
             : tl::make_unexpected(found.error());
}

std::string Call::locate(const std::string& path) const {
  if (path.starts_with('/')) return path;
  return path == "~" || path.starts_with("~/") ? home_ + path.substr(1) : home_ + "/" + path;
}

Handled<> Call::check_wanted() const {
  TRY(request_.check_still_allowed());
  if (request_.service.draining)
    return rest::refuse(503, ErrorCode::HostNotReady, "the server is shutting down");
  if (timeout_ && sys::Clock::now() >= started_ + *timeout_)
    return rest::refuse(kDeadlineExceeded, ErrorCode::SessionBusy, "the timeout has passed");
  if (exchange().client_has_gone()) return sys::fail_errno("answer the client", {}, EPIPE);
  return {};
}

// A stream of input may be quiet for much longer than any other body.
Handled<> Call::await_message() const {
  using namespace std::chrono_literals;
  const http::Reader& reader = exchange().reader();
  const sys::Instant give_up = sys::Clock::now() + 1h;
  // The line end that closes a chunk is parsed only with the next one.
  while (!reader.body_is_done() && reader.unparsed().size() <= 2 &&
         !exchange().connection().has_input(sys::Clock::now() + 250ms)) {
    TRY(check_wanted());
    if (sys::Clock::now() >= give_up)
      return rest::refuse(kDeadlineExceeded, ErrorCode::SessionBusy, "no input came for an hour");
  }
  return {};
}

Handled<std::optional<Json>> Call::receive() {
  if (std::exchange(has_received_, true)) TRY(await_message());
  Handled<> held;
  const auto text = read_envelope(body_, [&](std::size_t size) -> Result<> {
    held = request_.service.clients.hold_body(request_.client, size);
    return held ? Result<>() : sys::Failure(held.error().error);
  });
  TRY(held);
  if (!text) return tl::make_unexpected(text.error());
  if (!*text) return std::optional<Json>();
  return std::optional<Json>(TRY(json::parse(**text, json::kMaxRequestValues)));
}

Handled<> Call::send(const Json& message) {
  TRY(exchange().stream(kStreamType, envelope(json::dump(message))));
  last_sent_ = sys::Clock::now();
  return {};
}

Handled<> Call::keep_alive(const Json& message) {
  return sys::Clock::now() < last_sent_ + longest_quiet_ ? Handled<>() : send(message);
}

Handled<> check_members(const Json& message, std::initializer_list<api::Parameter> known) {
  if (!message.is_object() && !message.is_null()) return invalid("a message must be an object");
  Json present = Json::object();
  for (const api::Parameter& parameter : known) {
    if (const Json& value = json::member(message, parameter.name); !value.is_null())
      present[parameter.name] = value;
  }
  TRY(api::check_arguments({known.begin(), known.size()}, present));
  return {};
}

}  // namespace hutch::envd
