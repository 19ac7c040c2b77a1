// The operations that open a sandbox's web server to a browser.

#include <cmath>

#include "service/api/rows.hpp"
#include "service/registry/previews.hpp"

namespace hutch::api::rows {
namespace {

/// When the preview is to expire, rounded up to a whole second.
Result<std::optional<std::int64_t>> preview_expiry(const Json& arguments) {
  if (!arguments.contains("expires_in")) return std::nullopt;
  const double seconds = arguments["expires_in"].get<double>();
  if (seconds == 0) {
    return sys::fail(ErrorCode::InvalidArgument, "'expires_in' must be more than 0",
                     "Leave it out for a preview that never expires.");
  }
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::int64_t>(std::ceil(now.count() + seconds));
}

Capped<Answer> open_preview(const RegistryCall& call) {
  const double number = call.arguments["port"].get<double>();
  if (number < 1 || number > UINT16_MAX)
    return sys::fail(ErrorCode::InvalidArgument, "'port' must be from 1 to 65535");
  const auto port = static_cast<std::uint16_t>(number);
  const std::optional<std::int64_t> expires = TRY(preview_expiry(call.arguments));
  if (call.preview_origin.empty()) {
    return sys::fail(ErrorCode::InvalidArgument, "the server has no domain for previews",
                     "Start it with --preview-url, such as 'https://*.previews.example.net'.");
  }
  const auto lease = TRY(call.registry.lease(call.id, Need::Storage));
  const registry::OpenedPreview opened = TRY(registry::open_preview(
      call.registry.host(), lease.session(), port, expires, call.caller.token_hash));
  std::string url = std::string(call.preview_origin) + "/";
  url.replace(url.find('*'), 1, opened.secret);
  return Answer{json::view(json::Preview{url, opened.id, port, expires})};
}

Capped<Answer> close_preview(const RegistryCall& call) {
  // It takes no lease, so that no cap can keep a preview open.
  TRY(Session::open(call.registry.host(), call.id));
  std::optional<std::string> id;
  if (call.arguments.contains("preview_id")) id = json::text(call.arguments, "preview_id");
  TRY(registry::close_previews(call.registry.host(), call.id, id));
  return Answer();
}

}  // namespace

// An address is a credential. A session's token may not make one, just as it may not make another
// token: the address would publish the sandbox, and would outlive the token.
std::vector<Operation> for_previews() {
  const std::string path = "/v1/sessions/{id}/preview";
  return {
      {.name = "open_preview",
       .description = "Make an unguessable address that leads to a web server in the sandbox.",
       .access = Owner,
       .effect = Changes,
       .route = {"POST", path, Body::Json},
       .parameters = {{"port", Count, "The server's port on the sandbox's loopback.", kRequired},
                      {"expires_in", Seconds, "In seconds; never unless given."}},
       .result = "Preview",
       .perform = open_preview},
      {.name = "close_preview",
       .description = "Close one of the session's addresses, or all of them.",
       .access = Owner,
       .effect = Changes,
       .route = {"DELETE", path, Body::None},
       .parameters = {{"preview_id", Text,
                       "The `id` that came with it; all of them unless given."}},
       .result = "Done",
       .perform = close_preview},
  };
}

}  // namespace hutch::api::rows
