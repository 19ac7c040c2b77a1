// MCP over HTTP.

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "front/mcp/protocol.hpp"
#include "front/rest/routes.hpp"

namespace hutch::rest {
namespace {

/// A client may wrap a header's value as "=?base64?...?=". A malformed one matches nothing.
std::optional<std::string> decode_header(const std::string& value) {
  constexpr std::string_view kOpening = "=?base64?";
  constexpr std::string_view kClosing = "?=";
  const std::size_t wrapping = kOpening.size() + kClosing.size();
  if (value.size() < wrapping || !value.starts_with(kOpening) || !value.ends_with(kClosing))
    return value;
  const auto decoded = json::from_base64(value.substr(kOpening.size(), value.size() - wrapping));
  return decoded ? std::optional(*decoded) : std::nullopt;
}

std::optional<Json> check_mcp_headers(const http::Head& head, const Json& message) {
  const Json& id = json::member(message, "id");
  const std::string named = head.field("mcp-protocol-version");
  const Json& carried = mcp::revision_of(message);
  if (carried.is_null() &&
      (named.empty() || id.is_null() || sys::contains(mcp::kHandshakeRevisions, named)))
    return std::nullopt;
  if (carried.is_null())
    return mcp::fault(id, mcp::kInvalidParams, "_meta needs the protocol version");
  const std::string method = json::text(message, "method");
  if (carried == named && head.field("mcp-method") == method &&
      (method != "tools/call" || decode_header(head.field("mcp-name")) ==
                                     json::text(json::member(message, "params"), "name"))) {
    return std::nullopt;
  }
  return mcp::fault(id, mcp::kHeaderMismatch, "the MCP headers do not match the body");
}

/// A client of the older revisions cancels a call by sending a second request. Different clients
/// use the same call numbers, so the name includes the ID that the client got at its handshake.
std::string name_of_call(const Request& request, const Json& id) {
  return json::dump({request.session, request.exchange.head().field("mcp-session-id"), id});
}

Result<> serve_older_client(const Request& request, const Json& message) {
  const std::string method = json::text(message, "method");
  if (method == "initialize") request.exchange.add_field("Mcp-Session-Id", TRY(sys::random_name()));
  const Json& call = json::member(json::member(message, "params"), "requestId");
  if (method == "notifications/cancelled" && !call.is_null() &&
      request.exchange.head().count("mcp-session-id") > 0) {
    request.service.cancellations.cancel(name_of_call(request, call));
  }
  return {};
}

}  // namespace

Handled<> serve_mcp(const Request& request) {
  Exchange& exchange = request.exchange;
  const Handled<Json> message = request.json_body();
  if (!message && message.error().status == 429) TRY(message);
  std::optional<Json> response =
      message ? check_mcp_headers(exchange.head(), *message)
              : mcp::fault({}, mcp::kParseError, message.error().error.message);
  // Even a message that calls no tool is refused if the session cannot be served.
  const auto served = TRY(lease_session(request, *request.operation));
  const bool content_only = TRY(exchange.query("content_only")) == "true";
  const bool well_formed = !response;
  if (well_formed) {
    TRY(serve_older_client(request, *message));
    const Cancellations::Call call(request.service.cancellations,
                                   name_of_call(request, json::member(*message, "id")));
    const auto cancelled = [&] { return call.is_cancelled() || exchange.client_has_gone(); };
    const auto invoke = [&](const api::Operation& operation,
                            const Json& arguments) -> Result<api::Answer> {
      const auto lease = lease_session(request, operation);
      if (!lease) return sys::Failure(lease.error().error);
      return call_for_client(request, operation, {lease->session(), arguments, {}, cancelled},
                             api::Operation::Audience::Models);
    };
    const auto setting = [&] { return api::Setting::of(served.session()); };
    response = mcp::respond(*message, {invoke, setting, content_only});
  }
  if (!response) return exchange.reply(202, "", ""), Handled<>();
  // The older revisions give a request's own error with 200.
  const Json& code = json::member(json::member(*response, "error"), "code");
  const bool is_older =
      well_formed && mcp::revision_of(*message).is_null() && code != mcp::kInvalidRequest;
  exchange.reply(code.is_null() || is_older ? 200 : (code == mcp::kMethodNotFound ? 404 : 400),
                 *response);
  return {};
}

}  // namespace hutch::rest
