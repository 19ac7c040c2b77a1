#include "front/rest/connection.hpp"

#include "base/sys/text.hpp"
#include "front/rest/access.hpp"

namespace hutch::rest {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestPause = 30s;
constexpr auto kTimeForHead = 10s;
constexpr auto kKeepAlive = 120s;

/// Adds the CORS headers for an allowed origin. Returns true if it has answered a preflight
/// request.
bool answer_preflight(Exchange& exchange) {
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

std::string bearer_token(const http::Head& head) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string field = head.field("authorization");
  return std::string(
      sys::lower(field).starts_with(kScheme) ? sys::trim(field.substr(kScheme.size())) : "");
}

/// It also sets the request's `session`.
Handled<const Endpoint*> find_endpoint(Request& request) {
  constexpr std::string_view kSessions = "/v1/sessions/";
  std::string path(request.exchange.path());
  if (path.starts_with(kSessions)) {
    const std::size_t size =
        std::min(path.find('/', kSessions.size()), path.size()) - kSessions.size();
    request.session = sys::percent_decode(path.substr(kSessions.size(), size)).value_or("");
    path.replace(kSessions.size(), size, "{id}");
  }
  std::vector<std::string> methods;
  for (const Endpoint& endpoint : endpoints()) {
    const api::Route& route = endpoint.operation.route;
    if (route.path != path) continue;
    if (route.method == request.exchange.head().method) return &endpoint;
    methods.push_back(route.method);
  }
  if (methods.empty())
    return sys::fail(ErrorCode::NotFound, "there is no such route", "See /openapi.json.");
  request.exchange.add_field("Allow", sys::join(methods, ", "));
  return refuse(405, ErrorCode::InvalidArgument, "that route does not take this method");
}

Handled<> handle_request(Request& request) {
  for (Front* front : request.service.fronts) {
    if (front->claims(request)) return front->handle(request);
  }
  const http::Head& head = request.exchange.head();
  TRY(check_host_and_origin(request));
  if (answer_preflight(request.exchange)) return {};
  const Endpoint& endpoint = *TRY(find_endpoint(request));
  request.operation = &endpoint.operation;
  request.route = endpoint.operation.name;
  if (endpoint.operation.access != api::Operation::Access::Anyone) {
    TRY(sign_in(request, bearer_token(head), std::string(request.session)));
    TRY(authorise(request));
  }
  if (request.service.draining)
    return refuse(503, ErrorCode::HostNotReady, "the server is shutting down");
  if (head.method == "POST" && !endpoint.operation.is_plain_call() &&
      head.count("idempotency-key") > 0)
    return sys::fail(ErrorCode::InvalidArgument, "that route takes no Idempotency-Key");
  return endpoint.handle(request);
}

void answer_request(Service& service, const Listener& listener, Exchange& exchange,
                    Clients::Handle client) {
  const sys::Instant started = sys::Clock::now();
  Request request{service, listener, exchange, client};
  const Handled<> handled = handle_request(request);
  if (!handled) exchange.reply(handled.error());
  service.clients.end_request(client);

  const std::chrono::microseconds duration = sys::since(started);
  service.metrics.count_request(request.route, exchange.status(), duration);
  Json details{{"route", request.route},
               {"session", request.session.substr(0, 200)},
               {"status", exchange.status()},
               {"duration_us", duration.count()}};
  if (request.caller.tenant && !request.caller.tenant->is_operator())
    details["tenant"] = request.caller.tenant->name;
  if (!handled) details["error"] = handled.error().error.message.substr(0, 1000);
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

void serve_connection(Service& service, const Listener& listener, const sys::Fd& socket,
                      Clients::Handle client) {
  http::Stream stream(socket.get(), kLongestPause);
  http::Reader reader(stream);
  if (listener.tls) {
    http::Tls tls(SSL_new(listener.tls.get()));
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
      answer_request(service, listener, exchange, client);
    } else {
      exchange.reply(head.error().code == ErrorCode::TooLarge ? Problem(431, head.error())
                                                              : Problem(head.error()));
    }
    if (!exchange.can_keep_alive()) return stream.close();
  }
}

}  // namespace hutch::rest
