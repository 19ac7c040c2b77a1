#include "front/preview/front.hpp"

#include <thread>

#include "base/sys/text.hpp"
#include "front/preview/domain.hpp"
#include "front/preview/relay.hpp"
#include "front/preview/visitors.hpp"
#include "service/registry/previews.hpp"

namespace hutch::preview {
namespace {

using rest::Handled;
using rest::refuse;
using rest::Request;

/// Answers in plain text, unless a response has begun.
void explain(rest::Exchange& exchange, const rest::Problem& problem) {
  if (exchange.status() != 0) return;
  const Error& error = problem.error;
  exchange.add_field("Cache-Control", "no-store");
  if (problem.status == 429 || problem.status == 503) exchange.add_field("Retry-After", "1");
  exchange.reply(problem.status, "text/plain; charset=utf-8",
                 "hutch: " + error.message + "\n" + (error.hint.empty() ? "" : error.hint + "\n"));
}

/// A visitor is anonymous, and hutch's own errors can name sessions and paths on the host. So the
/// visitor gets only a status, and the cause goes to the log.
template <class T, class Cause>
Handled<T> in_private(const Request& request, tl::expected<T, Cause> result) {
  if (result) return *std::move(result);
  explain(request.exchange, {503, {ErrorCode::HostNotReady, "the preview is not available now"}});
  return tl::make_unexpected(rest::Problem(std::move(result.error())));
}

/// A preview needs its tenant, and like a session token it ends with the token that asked for it.
bool is_still_allowed(const rest::Service& service, const registry::Preview& preview) {
  const auto directory = service.registry.directory();
  const auto tenant = directory->find(registry::tenant_in(preview.session));
  return tenant && (preview.issuer.empty() ||
                    directory->still_admits(service.settings.host, {tenant, preview.issuer},
                                            preview.session));
}

Handled<registry::Preview> find_open(const Request& request, const std::string& secret) {
  const std::optional<registry::Preview> preview =
      TRY(in_private(request, registry::find_preview(request.service.settings.host, secret)));
  if (preview && is_still_allowed(request.service, *preview)) return *preview;
  return refuse(404, ErrorCode::NotFound, "there is no preview at this address",
                "It may have expired or been closed.");
}

/// No server can be listening in a stopped sandbox, so a visit does not start one. Nor does it
/// count as use, which would keep the session from expiring.
Handled<registry::Registry::Lease> lease_if_running(const Request& request) {
  rest::Service& service = request.service;
  const Result<SessionInfo> info =
      Session::open(service.settings.host, request.session).and_then(&Session::info);
  if (!TRY(in_private(request, info)).running) {
    return refuse(502, ErrorCode::SandboxFailed, "the sandbox is not running",
                  "Start the web server in it again.");
  }
  return in_private(request, service.registry.lease(request.session, registry::Need::Sandbox));
}

Handled<sys::Fd> connect_to(const Request& request, Session& session, std::uint16_t port) {
  const Result<int> socket = session.connect(port);
  if (!socket && socket.error().system_error == ECONNREFUSED) {
    return refuse(502, ErrorCode::SandboxFailed,
                  "nothing is listening on port " + std::to_string(port) + " in the sandbox",
                  "Start the web server as a background job, or wait until it is ready.");
  }
  return sys::Fd(TRY(in_private(request, socket)));
}

/// A client that sends its token with every request would hand it to the sandbox.
http::Head without_api_token(const Request& request) {
  http::Head head = request.exchange.head();
  std::erase_if(head.fields, [&](const auto& field) {
    constexpr std::string_view kScheme = "bearer ";
    if (sys::lower(field.first) != "authorization" ||
        !sys::lower(field.second).starts_with(kScheme))
      return false;
    const std::string token(sys::trim(std::string_view(field.second).substr(kScheme.size())));
    Request trial = request;
    return token.starts_with("hutch-session-") || rest::sign_in(trial, token, "");
  });
  return head;
}

Handled<> check_not_ending(const rest::Service& service, bool is_endless) {
  // What never ends by itself would only use up the time that the server has to finish its work.
  if (is_endless ? service.draining : service.cancelling)
    return refuse(503, ErrorCode::HostNotReady, "the server is shutting down");
  return {};
}

void sweep_regularly(const std::stop_token& stop, const Host& host) {
  std::mutex mutex;
  std::condition_variable_any waker;
  std::unique_lock lock(mutex);
  while (!stop.stop_requested()) {
    registry::sweep_previews(host);
    waker.wait_for(lock, stop, std::chrono::minutes(5), [] { return false; });
  }
}

class Previews final : public rest::Front {
 public:
  Previews(Domain domain, const Host& host)
      : domain_(std::move(domain)), sweeper_(sweep_regularly, host) {}

  // Every name under the domain is claimed, so that none of them can reach the API.
  [[nodiscard]] bool claims(const Request& request) const override {
    return std::ranges::any_of(request.exchange.head().fields, [&](const auto& field) {
      return sys::lower(field.first) == "host" && domain_.label_in(field.second);
    });
  }

  Handled<> handle(Request& request) override {
    request.route = "preview";
    Handled<> handled = visit(request);
    if (!handled) explain(request.exchange, handled.error());
    return handled;
  }

 private:
  Handled<> visit(Request& request) {
    rest::Service& service = request.service;
    rest::Exchange& exchange = request.exchange;
    const http::Head& head = exchange.head();
    if (head.count("host") != 1 || !head.target.starts_with('/') || head.method == "CONNECT")
      return refuse(400, ErrorCode::InvalidArgument, "a request needs a path and one Host header");
    const std::string secret = domain_.label_in(head.field("host")).value_or("");
    const registry::Preview preview = TRY(find_open(request, secret));
    request.session = preview.session;
    TRY(check_not_ending(service, true));

    const Visitors::Turn turn =
        TRY(visitors_.admit(preview.session, [&] { return exchange.client_has_gone(); }));
    // With no session or tenant named, visitors do not use up the requests that those may have
    // open.
    TRY(service.clients.begin_request(request.client, "", false, ""));
    const auto lease = TRY(lease_if_running(request));
    // Meanwhile, the session may have been deleted and another made with its ID.
    TRY(find_open(request, secret));
    const sys::Fd socket = TRY(connect_to(request, lease.session(), preview.port));

    const auto check = [&](bool is_endless) -> Handled<> {
      TRY(find_open(request, secret));
      return check_not_ending(service, is_endless);
    };
    return relay(exchange, without_api_token(request), socket,
                 {domain_.origin(secret, head.field("host")), preview.port},
                 {check, [&] { (void)lease.session().resume(); }});
  }

  const Domain domain_;
  Visitors visitors_{rest::Clients::capacity()};
  std::jthread sweeper_;
};

struct PreviewFlags {
  std::optional<std::string> url;
};

}  // namespace

rest::FrontMaker define(args::Parser parser) {
  auto& flags = parser.make<PreviewFlags>();
  parser.optional("--preview-url", "URL", flags.url,
                  "Where previews are served, such as https://*.previews.example.net");
  return [&flags](rest::Service& service) -> Result<std::unique_ptr<rest::Front>> {
    const std::optional<Domain> domain = TRY(Domain::choose(flags.url, service.settings));
    if (!domain) return nullptr;
    service.preview_origin = domain->origin("*");
    return std::make_unique<Previews>(*domain, service.settings.host);
  };
}

}  // namespace hutch::preview
