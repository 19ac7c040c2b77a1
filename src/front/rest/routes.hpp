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
  Service(Settings chosen, std::shared_ptr<const registry::Directory> directory);

  const Settings settings;
  Clients clients{2 * settings.caps.session_commands};
  registry::Registry registry;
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
  registry::Caller caller;       ///< It has no tenant until the request has signed in.
  const api::Operation* operation = nullptr;

  /// Fails once its session has been deleted, or its token has expired or been revoked.
  [[nodiscard]] Result<> check_still_allowed() const;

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
