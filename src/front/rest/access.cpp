// Who may make a request.

#include "front/rest/access.hpp"

#include "audit/chain.hpp"
#include "base/sys/text.hpp"
#include "front/rest/listener.hpp"
#include "policy/address.hpp"
#include "service/registry/tokens.hpp"

namespace hutch::rest {

// Such a request has the page's Origin, or a Host name that the page has pointed at this address.
Result<> check_host_and_origin(const Request& request) {
  const Service& service = request.service;
  const Listener& listener = request.listener;
  const http::Head& head = request.exchange.head();
  if (head.count("origin") > 0 && !sys::contains(service.settings.origins, head.field("origin"))) {
    return sys::fail(ErrorCode::PermissionDenied, "requests from that Origin are not allowed",
                     "See --allow-origin.");
  }
  const std::string host =
      http::Authority::parse(head.field("host"), 0).value_or(http::Authority()).host;
  const auto is_it = [&](const std::string& known) {
    return policy::normalise_host(known) == policy::normalise_host(host);
  };
  if (listener.hosts.empty() || policy::Address::parse(host) ||
      (!host.empty() && std::ranges::any_of(listener.hosts, is_it)))
    return {};
  return sys::fail(ErrorCode::PermissionDenied, "the server is not known by that Host",
                   "See --allow-host.");
}

Handled<> sign_in(Request& request, const std::string& token, const std::string& id) {
  const Settings& settings = request.service.settings;
  // Hashes are compared, so the time that the comparison takes reveals nothing about the token.
  const bool is_operator = token.size() + settings.token.size() == 0 ||
                           audit::sha256({token}) == audit::sha256({settings.token});
  if (!is_operator && !registry::is_token_of(settings.host, id, token))
    return refuse(401, ErrorCode::PermissionDenied, "the bearer token is missing or wrong");
  request.session = id;
  request.session_token = is_operator ? "" : token;
  return {};
}

Handled<> authorise(Request& request) {
  const api::Operation& operation = *request.operation;
  const bool is_operator = request.session_token.empty();
  if (!is_operator && operation.access != api::Operation::Access::SessionToken)
    return sys::fail(ErrorCode::PermissionDenied, "that takes the operator's token");
  // Deleting a session is not work in it, so the session's own requests cannot get in its way.
  const std::string session = operation.is_on_session() ? request.session : "";
  TRY(request.service.clients.begin_request(request.client, session, is_operator));
  request.exchange.continue_while([&] { return request.check_not_deleted(); });
  return {};
}

}  // namespace hutch::rest
