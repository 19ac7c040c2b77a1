#include "front/rest/routes.hpp"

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
                         request.service.metrics.text(request.service.registry));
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
        .effect = api::Operation::Effect::Reads,  // Each tool is admitted as it is called.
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

Service::Service(Settings chosen, std::shared_ptr<const registry::Directory> directory)
    : settings(std::move(chosen)),
      registry(settings.host, std::move(directory), settings.caps,
               {[this](const std::string& id) { clients.mark_deleted(id); },
                [this] { return clients.vacancies(); }, log_pool_failure,
                [this](const std::string& id, const char* reason) {
                  metrics.count_stop(reason);
                  log_event("stopped", {{"session", id}, {"reason", reason}});
                }}) {}

Result<> Request::check_still_allowed() const {
  if (Clients::is_marked_deleted(client))
    return sys::fail(ErrorCode::SessionNotFound, "the session was deleted during the request");
  if (!caller.tenant || caller.is_operator() ||
      service.registry.directory()->still_admits(service.settings.host, caller, session))
    return {};
  // Only its token's absence shows that a session has been deleted, and perhaps made again.
  if (!caller.session_token.empty()) {
    return sys::fail(ErrorCode::SessionNotFound,
                     "the session was deleted, or its token ended, during the request");
  }
  return sys::fail(ErrorCode::PermissionDenied,
                   "the token expired or was revoked during the request");
}

Handled<Json> Request::json_body() const {
  return exchange.json_body(
      [&](std::size_t bytes) { return service.clients.hold_body(client, bytes); });
}

}  // namespace hutch::rest
