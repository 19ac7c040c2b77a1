#include "front/e2b/front.hpp"

#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"
#include "front/envd/envd.hpp"
#include "session/jobs.hpp"

namespace hutch::e2b {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;  ///< "*" stands for one segment.
  const char* name;       ///< For the log and the metrics.
  Handled<> (*handle)(const Call&);
};

Handled<> report_health(const Call& call) {
  TRY(call.enter());
  return call.reply_nothing();
}

constexpr std::array kApiRoutes{
    Route{"POST", "/sandboxes", "e2b_create", create_sandbox},
    Route{"POST", "/v2/sandboxes", "e2b_create", create_sandbox},
    Route{"GET", "/sandboxes", "e2b_list", list_sandboxes},
    Route{"GET", "/v2/sandboxes", "e2b_list", list_sandboxes},
    Route{"GET", "/sandboxes/*", "e2b_info", show_sandbox},
    Route{"DELETE", "/sandboxes/*", "e2b_kill", kill_sandbox},
    Route{"POST", "/sandboxes/*/connect", "e2b_connect", connect_sandbox},
    Route{"POST", "/v2/sandboxes/*/connect", "e2b_connect", connect_sandbox},
    Route{"POST", "/sandboxes/*/resume", "e2b_connect", connect_sandbox},
    Route{"POST", "/sandboxes/*/pause", "e2b_pause", pause_sandbox},
    Route{"POST", "/sandboxes/*/timeout", "e2b_set_timeout", set_timeout},
    Route{"POST", "/sandboxes/*/refreshes", "e2b_set_timeout", refresh_sandbox},
    Route{"PUT", "/sandboxes/*/paused-retention", "e2b_set_retention", set_retention},
    Route{"PUT", "/sandboxes/*/network", "e2b_update_network", update_network},
    Route{"GET", "/sandboxes/*/metrics", "e2b_metrics", show_metrics},
    Route{"POST", "/sandboxes/*/fork", "e2b_fork", fork_sandbox},
    Route{"POST", "/sandboxes/*/snapshots", "e2b_create_snapshot", create_snapshot},
    Route{"GET", "/snapshots", "e2b_list_snapshots", list_snapshots},
    Route{"DELETE", "/templates/*", "e2b_delete_snapshot", delete_snapshot},
    Route{"GET", "/templates/aliases/*", "e2b_find_template", show_alias},
};

/// These are for one sandbox, which a header names.
constexpr std::array kSandboxRoutes{
    Route{"GET", "/health", "e2b_health", report_health},
    Route{"POST", "/execute", "e2b_run_code", execute_code},
    Route{"POST", "/contexts", "e2b_create_context", create_context},
    Route{"GET", "/contexts", "e2b_list_contexts", list_contexts},
    Route{"POST", "/contexts/*/restart", "e2b_restart_context", restart_context},
    Route{"DELETE", "/contexts/*", "e2b_remove_context", remove_context},
};

/// The first segments of the paths of E2B's API, and what to call the routes that hutch lacks.
constexpr std::array<std::pair<std::string_view, const char*>, 8> kFamilies{{
    {"sandboxes", "this route for sandboxes"},
    {"snapshots", "this route for snapshots"},
    {"templates", "template builds and tags"},
    {"volumes", "volumes"},
    {"volumecontent", "volumes"},
    {"secrets", "secrets"},
    {"events", "events and webhooks"},
    {"teams", "teams"},
}};

const char* family_of(std::string_view path) {
  for (const std::string_view segment : sys::split(path, "/")) {
    if (segment == "v2" || segment == "v3" || segment == "unstable") continue;
    const auto* found =
        std::ranges::find(kFamilies, segment, &decltype(kFamilies)::value_type::first);
    return found == kFamilies.end() ? nullptr : found->second;
  }
  return nullptr;
}

/// It also sets the call's `subject`.
const Route* find_route(std::span<const Route> routes, Call& call) {
  const rest::Exchange& exchange = call.request.exchange;
  const std::vector<std::string_view> given = sys::split(exchange.path(), "/");
  const auto fits = [&](std::string_view wanted, std::string_view segment) {
    if (wanted == "*") call.subject = sys::percent_decode(segment).value_or("");
    return wanted == "*" || wanted == segment;
  };
  for (const Route& route : routes) {
    if (route.method == exchange.head().method &&
        std::ranges::equal(sys::split(route.path, "/"), given, fits))
      return &route;
  }
  return nullptr;
}

class Api final : public rest::Front {
 public:
  explicit Api(rest::Service& service)
      : sandboxes_(service),
        envd_(envd::make_front([this](rest::Request& request) { return enter(request); })) {}

  Result<> start() { return sandboxes_.start(); }

  /// An access token must not wake a paused sandbox, or its holder could outlast the timeout.
  [[nodiscard]] Handled<> check_operation(const rest::Request& request,
                                          const api::Operation& operation) const override {
    const std::string& token = request.caller.session_token;
    if (token.empty() || !sandboxes_.is_paused_for(request.session, token)) return {};
    if (!claims(request)) {
      return sys::fail(ErrorCode::PermissionDenied, "the E2B sandbox is paused",
                       "Connect to it with the API key first.");
    }
    // An open stream goes on waiting, and the sandbox's lifecycle may have it resume when used.
    if (sys::contains(std::array{"read_job", "resume"}, std::string_view(operation.name)))
      return {};
    return not_running("It is paused, so connect to it first");
  }

  [[nodiscard]] bool claims(const rest::Request& request) const override {
    return family_of(request.exchange.path()) != nullptr || is_for_sandbox(request);
  }

  Handled<> handle(rest::Request& request) override {
    Handled<> handled = route(request);
    if (handled || request.exchange.status() != 0) return handled;
    const rest::Problem& problem = handled.error();
    if (problem.status == 429 || problem.status == 503)
      request.exchange.add_field("Retry-After", "1");
    request.exchange.reply(problem.status, error_form(problem));
    return handled;
  }

 private:
  /// A signed URL has no header that names its sandbox.
  static bool is_for_sandbox(const rest::Request& request) {
    return request.exchange.head().count("e2b-sandbox-id") > 0 ||
           request.exchange.path() == "/files";
  }

  Handled<envd::Sandbox> enter(rest::Request& request) {
    Record record = TRY(Call{request, sandboxes_}.enter());
    return envd::Sandbox{.variables = std::move(record.variables), .has_image = record.has_system};
  }

  Handled<> route(rest::Request& request) {
    request.route = "e2b_unsupported";
    TRY(rest::check_host_and_origin(request));
    if (request.service.draining)
      return rest::refuse(503, ErrorCode::HostNotReady, "the server is shutting down");
    Call call{request, sandboxes_};
    const char* family = family_of(request.exchange.path());
    const Route* found =
        family != nullptr ? find_route(kApiRoutes, call) : find_route(kSandboxRoutes, call);
    if (found != nullptr) {
      request.route = found->name;
      return found->handle(call);
    }
    if (family == nullptr && envd_ && envd_->claims(request)) return envd_->handle(request);
    const std::string asked =
        request.exchange.head().method + " " + std::string(request.exchange.path());
    return unsupported(std::string(family != nullptr ? family : "this route in a sandbox") + ": " +
                       sys::quoted(asked));
  }

  Sandboxes sandboxes_;
  std::unique_ptr<rest::Front> envd_;
};

struct Flags {
  bool is_wanted = false;
};

}  // namespace

rest::FrontMaker define(args::Parser parser) {
  Flags& flags = parser.make<Flags>();
  parser.flag("--e2b", flags.is_wanted, "Also serve E2B's API, for its SDKs");
  return [&flags](rest::Service& service) -> Result<std::unique_ptr<rest::Front>> {
    if (!flags.is_wanted) return nullptr;
    // Each running command has a stream open, and that must leave room for the call that kills it.
    service.clients.add_session_requests(session::Jobs::kMaxRunning);
    auto api = std::make_unique<Api>(service);
    TRY(api->start());
    return api;
  };
}

}  // namespace hutch::e2b
