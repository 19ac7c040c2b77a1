// The table of operations, over HTTP and over MCP.

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "front/mcp/protocol.hpp"
#include "front/rest/receipts.hpp"
#include "front/rest/routes.hpp"

namespace hutch::rest {
namespace {

constexpr std::string_view kLines = "application/x-ndjson";

Registry::Need need_of(const api::Operation& operation) {
  if (operation.effect == api::Operation::Effect::Runs) return Registry::Need::Command;
  return std::string_view(operation.name).find("file") != std::string_view::npos
             ? Registry::Need::Sandbox
             : Registry::Need::Files;
}

Result<api::Answer> invoke(const Request& request, const api::Operation& operation,
                           const api::Call& call, api::Operation::Audience audience) {
  api::Answer answer = TRY(operation.call(call, audience));
  const std::string_view name = operation.name;
  if (name == "describe") answer.data = for_clients(std::move(answer.data));
  if (name == "stop") request.service.registry.forget(request.session);
  if (name == "run_command") request.service.metrics.count_command(answer.data);
  if (name == "read_audit") {
    for (Json& record : answer.data["records"]) record.erase("toml");
  }
  return answer;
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
      (method != "tools/call" ||
       head.field("mcp-name") == json::text(json::member(message, "params"), "name"))) {
    return std::nullopt;
  }
  return mcp::fault(id, mcp::kHeaderMismatch, "the MCP headers do not match the body");
}

/// A client of the older revisions cancels by a request of its own. Each numbers its calls from the
/// start, so the ID that it was given at its handshake tells it from the others.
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

Result<> perform_operation(const Request& request) {
  Exchange& exchange = request.exchange;
  const api::Operation& operation = *request.operation;
  const Json arguments = TRY(exchange.json_body());
  const Registry::Lease lease =
      TRY(request.service.registry.lease(request.session, need_of(operation)));

  std::optional<Receipt> receipt;
  if (const std::string key = exchange.head().field("idempotency-key"); !key.empty()) {
    receipt = TRY(Receipt::take(lease.session(), key, operation.name + json::dump(arguments)));
    if (const auto& earlier = receipt->earlier()) {
      exchange.add_field("Idempotent-Replayed", "true");
      exchange.reply(earlier->first, earlier->second);
      return {};
    }
  }
  // With a key, the client may come back for the result, so its leaving cancels nothing.
  api::Call call{lease.session(), arguments, {}, [&] {
                   return request.service.cancelling || (!receipt && exchange.client_has_gone());
                 }};
  if (exchange.head().field("accept").find(kLines) != std::string::npos) {
    call.defaults.on_output = [&](Stream stream, std::string_view bytes) {
      const Json line{{"stream", stream == Stream::Stdout ? "stdout" : "stderr"},
                      {"base64", json::to_base64(bytes)}};
      (void)exchange.stream(kLines, json::dump(line) + "\n");
    };
  }
  const Result<api::Answer> answer =
      invoke(request, operation, call, api::Operation::Audience::Programs);
  const int status = answer ? 200 : status_of(answer.error());
  const Json failure = answer ? Json() : json::view(answer.error());
  const Json& body = answer ? answer->data : failure;
  if (receipt) receipt->complete(status, body);
  receipt.reset();
  if (exchange.status() == 0) return exchange.reply(status, body), Result<>();
  TRY(exchange.stream(kLines, json::dump(body) + "\n"));
  exchange.end_stream(kLines);
  return {};
}

Result<> serve_mcp(const Request& request) {
  Exchange& exchange = request.exchange;
  const Result<Json> message = exchange.json_body();
  std::optional<Json> response = message
                                     ? check_mcp_headers(exchange.head(), *message)
                                     : mcp::fault({}, mcp::kParseError, message.error().message);
  TRY(request.service.registry.lease(request.session, Registry::Need::Files));
  const bool well_formed = !response;
  if (well_formed) {
    TRY(serve_older_client(request, *message));
    const Cancellations::Watch watch(request.service.cancellations,
                                     name_of_call(request, json::member(*message, "id")));
    response = mcp::respond(
        *message,
        [&](const api::Operation& operation, const Json& arguments) -> Result<api::Answer> {
          const Registry::Lease lease =
              TRY(request.service.registry.lease(request.session, need_of(operation)));
          const auto cancelled = [&] {
            return request.service.cancelling || watch.is_cancelled() || exchange.client_has_gone();
          };
          return invoke(request, operation, {lease.session(), arguments, {}, cancelled},
                        api::Operation::Audience::Models);
        });
  }
  if (!response) return exchange.reply(202, "", ""), Result<>();
  // The older revisions give a request's own error with 200.
  const Json& code = json::member(json::member(*response, "error"), "code");
  const bool is_older =
      well_formed && mcp::revision_of(*message).is_null() && code != mcp::kInvalidRequest;
  exchange.reply(code.is_null() || is_older ? 200 : (code == mcp::kMethodNotFound ? 404 : 400),
                 *response);
  return {};
}

}  // namespace hutch::rest
