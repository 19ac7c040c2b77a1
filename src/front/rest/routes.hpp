#pragma once

#include <atomic>

#include "front/rest/cancellations.hpp"
#include "front/rest/clients.hpp"
#include "front/rest/exchange.hpp"
#include "front/rest/metrics.hpp"
#include "front/rest/settings.hpp"
#include "service/api/operation.hpp"

namespace hutch::rest {

class Front;
struct Listener;

/// What the connections share.
struct Service {
  explicit Service(Settings chosen) : settings(std::move(chosen)) {}

  const Settings settings;
  Clients clients{2 * settings.caps.session_commands};
  registry::Registry registry{settings.host,
                              settings.ceiling,
                              settings.caps,
                              {[this](const std::string& id) { clients.mark_deleted(id); },
                               [this] { return clients.vacancies(); }, log_pool_failure}};
  std::vector<Front*> fronts;
  std::string preview_origin;  ///< See `api::RegistryCall`.
  Metrics metrics;
  Cancellations cancellations;
  std::atomic<bool> draining = false;
  std::atomic<bool> cancelling = false;
};

struct Request {
  Service& service;
  const Listener& listener;
  Exchange& exchange;
  Clients::Handle client;
  std::string route = "none";    ///< Its name in the log and the metrics. No client chooses it.
  std::string session;           ///< The ID under which the session is stored.
  bool may_choose_user = false;  ///< Whether even a session's token may pass `user`.
  std::string session_token;     ///< Empty unless it was let in by a token for one session.
  const api::Operation* operation = nullptr;

  /// Fails once its session has been deleted, which also revokes the session's tokens.
  [[nodiscard]] Result<> check_not_deleted() const;

  /// The body as JSON. It counts towards the memory that the session's requests may hold.
  [[nodiscard]] Handled<Json> json_body() const;
};

struct Endpoint {
  api::Operation operation;
  Handled<> (*handle)(const Request&);
};

/// One endpoint for each row of the table of operations, and the few that are about the server.
std::span<const Endpoint> endpoints();

/// The OpenAPI document that describes them.
const Json& openapi();

/// The media type of a response that has a command's output before its result.
inline constexpr const char* kJsonLines = "application/x-ndjson";

Handled<> perform_operation(const Request& request);
Handled<> serve_mcp(const Request& request);

/// Holds the request's session open for `operation`, if the caps allow it.
Handled<registry::Registry::Lease> lease_session(const Request& request,
                                                 const api::Operation& operation);

/// Performs an operation on a session, and makes its answer fit for a client.
Result<api::Answer> call_for_client(const Request& request, const api::Operation& operation,
                                    api::Call call, api::Operation::Audience audience);

}  // namespace hutch::rest
