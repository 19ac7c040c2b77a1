#include "front/rest/connection.hpp"

#include "audit/chain.hpp"
#include "base/sys/text.hpp"
#include "front/rest/receipts.hpp"
#include "policy/address.hpp"

namespace hutch::rest {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestPause = 30s;
constexpr auto kTimeForHead = 10s;
constexpr auto kKeepAlive = 120s;

/// A web page can make a browser send requests here, under a name of its own or from its origin.
Result<> check_provenance(const Service& service, const Door& door, const http::Head& head) {
  if (head.count("origin") > 0 && !sys::contains(service.settings.origins, head.field("origin"))) {
    return sys::fail(ErrorCode::PermissionDenied, "requests from that Origin are not allowed",
                     "See --allow-origin.");
  }
  const std::string host =
      http::Authority::parse(head.field("host"), 0).value_or(http::Authority()).host;
  const auto is_it = [&](const std::string& known) {
    return policy::normalise_host(known) == policy::normalise_host(host);
  };
  if (door.hosts.empty() || policy::Address::parse(host) ||
      (!host.empty() && std::ranges::any_of(door.hosts, is_it)))
    return {};
  return sys::fail(ErrorCode::PermissionDenied, "the server is not known by that Host",
                   "See --allow-host.");
}

/// Lets a page of an allowed origin read the response. Says whether that was all that it asked.
bool answer_browser(Exchange& exchange) {
  const http::Head& head = exchange.head();
  if (head.count("origin") == 0) return false;
  exchange.add_field("Access-Control-Allow-Origin", head.field("origin"));
  exchange.add_field("Access-Control-Expose-Headers", "*");
  exchange.add_field("Vary", "Origin");
  if (head.method != "OPTIONS") return false;
  exchange.add_field("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE");
  exchange.add_field("Access-Control-Allow-Headers", "Authorization, *");
  exchange.reply(200, "", "");
  return true;
}

Result<> check_token(const Settings& settings, const Route& route, const Request& request) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string field = request.exchange.head().field("authorization");
  const std::string token(
      sys::lower(field).starts_with(kScheme) ? sys::trim(field.substr(kScheme.size())) : "");
  // Hashes are compared, so the time that it takes tells nothing.
  const bool is_operator = token.size() + settings.token.size() == 0 ||
                           audit::sha256({token}) == audit::sha256({settings.token});
  if (route.access == Route::Access::Anyone || is_operator) return {};
  if (!is_token_of(settings.host, request.session, token))
    return refuse(401, ErrorCode::PermissionDenied, "the bearer token is missing or wrong");
  if (route.access == Route::Access::SessionToken) return {};
  return sys::fail(ErrorCode::PermissionDenied, "that takes the operator's token");
}

/// Fills in the request's session.
Result<const Route*> find_route(Request& request) {
  constexpr std::string_view kSessions = "/v1/sessions/";
  std::string path(request.exchange.path());
  if (path.starts_with(kSessions)) {
    const std::size_t size =
        std::min(path.find('/', kSessions.size()), path.size()) - kSessions.size();
    request.session = sys::percent_decode(path.substr(kSessions.size(), size)).value_or("");
    path.replace(kSessions.size(), size, "{id}");
  }
  std::vector<std::string> methods;
  for (const Route& route : routes()) {
    if (route.path != path) continue;
    if (route.method == request.exchange.head().method) return &route;
    methods.push_back(route.method);
  }
  if (methods.empty())
    return sys::fail(ErrorCode::NotFound, "there is no such route", "See /openapi.json.");
  request.exchange.add_field("Allow", sys::join(methods, ", "));
  return refuse(405, ErrorCode::InvalidArgument, "that route does not take this method");
}

void answer_request(Service& service, const Door& door, Exchange& exchange) {
  const sys::Instant started = sys::Clock::now();
  Request request{service, exchange};
  std::string name = "none";
  const Result<> handled = [&]() -> Result<> {
    TRY(check_provenance(service, door, exchange.head()));
    if (answer_browser(exchange)) return {};
    const Route& route = *TRY(find_route(request));
    name = route.name;
    request.operation = route.operation;
    TRY(check_token(service.settings, route, request));
    if (service.draining)
      return refuse(503, ErrorCode::HostNotReady, "the server is shutting down");
    if (route.method == "POST" && route.operation == nullptr &&
        exchange.head().count("idempotency-key") > 0) {
      return sys::fail(ErrorCode::InvalidArgument, "that route takes no Idempotency-Key");
    }
    return route.handle(request);
  }();
  if (!handled) exchange.reply(handled.error());

  const std::chrono::microseconds duration = sys::since(started);
  service.metrics.count_request(name, exchange.status(), duration);
  Json details{{"route", name},
               {"session", request.session.substr(0, 128)},
               {"status", exchange.status()},
               {"duration_us", duration.count()}};
  if (!handled) details["error"] = handled.error().message;
  log_event("request", details);
}

bool await_request(const Service& service, const http::Stream& stream, const http::Reader& reader,
                   sys::Instant deadline) {
  while (reader.unparsed().empty() &&
         !stream.has_input(std::min(deadline, sys::Clock::now() + 500ms))) {
    if (service.draining || sys::Clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace

void serve_connection(Service& service, const Door& door, const sys::Fd& socket) {
  http::Stream stream(socket.get(), kLongestPause);
  http::Reader reader(stream);
  if (door.tls) {
    http::Tls tls(SSL_new(door.tls.get()));
    if (tls) SSL_set_accept_state(tls.get());
    stream.set_deadline(sys::Clock::now() + kTimeForHead);
    if (!stream.secure(std::move(tls))) return;
  }
  for (auto patience = kTimeForHead;
       await_request(service, stream, reader, sys::Clock::now() + patience);
       patience = kKeepAlive) {
    stream.set_deadline(sys::Clock::now() + kTimeForHead);
    Result<std::optional<http::Head>> head = reader.request();
    stream.set_deadline(sys::kNever);
    if (head && !*head) return;
    Exchange exchange(stream, reader, head ? std::move(**head) : http::Head());
    if (head) {
      answer_request(service, door, exchange);
    } else {
      exchange.reply(head.error().code == ErrorCode::TooLarge
                         ? refuse(431, ErrorCode::TooLarge, head.error().message).value()
                         : head.error());
    }
    if (!exchange.can_be_followed()) return stream.close();
  }
}

}  // namespace hutch::rest
