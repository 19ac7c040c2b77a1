#include "front/rest/routes.hpp"

#include "service/registry/tokens.hpp"

namespace hutch::rest {
namespace {

Handled<> send_health(const Request& request) {
  TRY(request.service.registry.check_health());
  request.exchange.reply(200, json::view(json::Health()));
  return {};
}

Handled<> send_openapi(const Request& request) {
  request.exchange.reply(200, openapi());
  return {};
}

Handled<> send_metrics(const Request& request) {
  request.exchange.reply(200, "text/plain; version=0.0.4",
                         request.service.metrics.text(request.service.registry.load()));
  return {};
}

std::vector<Endpoint> make_endpoints() {
  using enum api::Operation::Access;
  using Body = api::Route::Body;
  std::vector<Endpoint> all{
      {{.name = "health",
        .description = "Whether the server can take requests. It answers 503 if not.",
        .access = Anyone,
        .route = {"GET", "/health", Body::None},
        .result = "Health"},
       send_health},
      {{.name = "openapi",
        .description = "This document.",
        .access = Anyone,
        .route = {"GET", "/openapi.json", Body::None},
        .result = "Done"},
       send_openapi},
      {{.name = "metrics",
        .description = "Prometheus metrics.",
        .access = Operator,
        .route = {"GET", "/metrics", Body::None},
        .result = "text/plain"},
       send_metrics},
      // MCP has a specification of its own. With no result, it is left out of the OpenAPI document.
      {{.name = "mcp",
        .description = "The session's tools, over MCP.",
        .access = SessionToken,
        .route = {"POST", "/v1/sessions/{id}/mcp", Body::Bytes}},
       serve_mcp},
  };
  for (const api::Operation& operation : api::operations())
    all.push_back({operation, perform_operation});
  return all;
}

}  // namespace

std::span<const Endpoint> endpoints() {
  static const std::vector<Endpoint> all = make_endpoints();
  return all;
}

Result<> Request::check_not_deleted() const {
  // Only the token's absence shows that another process has deleted the session.
  if (!Clients::is_marked_deleted(client) &&
      (session_token.empty() ||
       registry::is_token_of(service.settings.host, session, session_token)))
    return {};
  return sys::fail(ErrorCode::SessionNotFound, "the session was deleted during the request");
}

Handled<Json> Request::json_body() const {
  return exchange.json_body(
      [&](std::size_t bytes) { return service.clients.hold_body(client, bytes); });
}

}  // namespace hutch::rest
