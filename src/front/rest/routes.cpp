#include "front/rest/routes.hpp"

#include "base/sys/random.hpp"
#include "front/rest/receipts.hpp"
#include "policy/keys.hpp"

namespace hutch::rest {
namespace {

using enum Route::Access;
using api::Parameter;

constexpr std::array kOpenMembers{
    Parameter{"id", Parameter::Type::Text, "A random one unless given."},
    Parameter{"policy", Parameter::Type::Text, "TOML, whose keys narrow the server's policy."}};
constexpr std::array kForkMembers{
    Parameter{"id", Parameter::Type::Text, "The new session's ID.", true}};

Result<> answer(const Request& request, const Json& body) {
  request.exchange.reply(200, body);
  return {};
}

Result<Json> checked_body(const Request& request, std::span<const Parameter> members) {
  Json body = TRY(request.exchange.json_body());
  TRY(api::check_arguments(members, body));
  return body;
}

Result<> open_session(const Request& request) {
  const Json body = TRY(checked_body(request, kOpenMembers));
  const Host& host = request.service.settings.host;
  Registry& registry = request.service.registry;
  const std::string id = body.contains("id") ? json::text(body, "id") : TRY(sys::random_name());
  const Policy policy = TRY(registry.narrowed(json::text(body, "policy")));
  Result<Session> session = Session::open(host, id);
  if (!session && session.error().code == ErrorCode::SessionNotFound) {
    session = registry.add([&] { return Session::open_or_create(host, id, policy); });
  } else if (session && body.contains("policy")) {
    session = Session::open_or_create(host, id, policy);
  }
  return answer(request, json::view(TRY(TRY(session).info())));
}

Result<> fork_session(const Request& request) {
  const std::string id = json::text(TRY(checked_body(request, kForkMembers)), "id");
  Registry& registry = request.service.registry;
  const Registry::Lease lease = TRY(registry.lease(request.session, Registry::Need::Files));
  return answer(
      request, json::view(TRY(TRY(registry.add([&] { return lease.session().fork(id); })).info())));
}

std::vector<Route> make_routes() {
  using enum Route::Body;
  const std::string one = "/v1/sessions/{id}";
  std::vector<Route> table{
      {"GET", "/health", "health", "Whether it is taking requests.", Anyone,
       [](const Request& request) {
         return answer(request, {{"ok", true}});
       },
       "Done"},
      {"GET", "/openapi.json", "openapi", "This document.", Anyone,
       [](const Request& request) { return answer(request, openapi()); }, "Done"},
      {"GET", "/metrics", "metrics", "Prometheus metrics.", Operator,
       [](const Request& request) -> Result<> {
         request.exchange.reply(200, "text/plain; version=0.0.4",
                                request.service.metrics.text(request.service.registry.load()));
         return {};
       },
       "text/plain"},
      {"GET", "/v1/sessions", "list_sessions", "List the sessions.", Operator,
       [](const Request& request) -> Result<> {
         return answer(request, {{"sessions",
                                  json::view(TRY(Session::list(request.service.settings.host)))}});
       },
       "Sessions"},
      {"POST",
       "/v1/sessions",
       "open_session",
       "Make a session, unless it exists.",
       Operator,
       open_session,
       "Session",
       Json,
       {kOpenMembers.begin(), kOpenMembers.end()}},
      {"DELETE", one, "delete_session", "Stop a session and delete all of it.", Operator,
       [](const Request& request) -> Result<> {
         TRY(request.service.registry.remove(request.session));
         return answer(request, json::Json::object());
       },
       "Done"},
      {"POST",
       one + "/fork",
       "fork_session",
       "Make a session with the same files and policy.",
       Operator,
       fork_session,
       "Session",
       Json,
       {kForkMembers.begin(), kForkMembers.end()}},
      {"POST", one + "/token", "issue_token", "Make a token for this session alone.", Operator,
       [](const Request& request) -> Result<> {
         const Registry::Lease lease =
             TRY(request.service.registry.lease(request.session, Registry::Need::Files));
         return answer(request, {{"token", TRY(issue_token(lease.session()))}});
       },
       "Token"},
      {"GET",
       one + "/file",
       "download_file",
       "A file's bytes.",
       SessionToken,
       download_file,
       "application/octet-stream",
       None,
       {},
       "path"},
      {"PUT",
       one + "/file",
       "store_file",
       "Create or replace a file.",
       SessionToken,
       store_file,
       "Done",
       Bytes,
       {},
       "path"},
      {"PUT",
       one + "/upload",
       "store_upload",
       "Add a read-only upload.",
       SessionToken,
       store_upload,
       "Done",
       Bytes,
       {},
       "name"},
      {"GET", one + "/archive", "export_session", "The session's files as a tar.", SessionToken,
       export_session, "application/x-tar"},
      {"PUT", one + "/archive", "import_session", "Make a session from an exported tar.", Operator,
       import_session, "Session", Bytes},
      {"POST", one + "/mcp", "mcp", "", SessionToken, serve_mcp, ""},
  };
  for (const api::Operation& operation : api::operations()) {
    table.push_back({"POST", one + "/" + operation.name, operation.name, operation.description,
                     SessionToken, perform_operation, operation.result, Json, operation.parameters,
                     "", &operation});
  }
  return table;
}

}  // namespace

std::span<const Route> routes() {
  static const std::vector<Route> table = make_routes();
  return table;
}

Json for_clients(Json session) {
  if (!session.contains("policy")) return session;
  Json& policy = session["policy"];
  policy["filesystem"].erase("root");
  for (Json& mount : policy["filesystem"]["mounts"]) mount.erase("source");
  if (!policy.contains("network")) return session;
  for (Json& rule : policy["network"]["allow"]) rule.erase("credential");
  return session;
}

}  // namespace hutch::rest
