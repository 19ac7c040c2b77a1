// Who may make a request.

#include "front/rest/access.hpp"

#include "base/sys/text.hpp"
#include "front/rest/listener.hpp"
#include "policy/address.hpp"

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
  std::optional<registry::Caller> caller =
      request.service.registry.directory()->identify(request.service.settings.host, token, id);
  if (!caller)
    return refuse(401, ErrorCode::PermissionDenied,
                  "the bearer token is missing, wrong or expired");
  request.caller = *std::move(caller);
  request.session = id.empty() ? id : TRY(request.caller.tenant->stored_id(id));
  return {};
}

Handled<> authorise(Request& request) {
  using Access = api::Operation::Access;
  const api::Operation& operation = *request.operation;
  const registry::Caller& caller = request.caller;
  if (!caller.tenant) return refuse(401, ErrorCode::PermissionDenied, "the request has no token");
  const bool is_owner = caller.session_token.empty();
  if (!caller.is_operator() && operation.access == Access::Operator)
    return sys::fail(ErrorCode::PermissionDenied, "that takes the operator's token");
  if (!is_owner && operation.access == Access::Owner)
    return sys::fail(ErrorCode::PermissionDenied, "that takes the operator's token or a tenant's");
  // Deleting a session is not work in it, so the session's own requests cannot get in its way.
  const std::string session = operation.is_on_session() ? request.session : "";
  TRY(request.service.clients.begin_request(request.client, session, is_owner,
                                            caller.tenant->name));
  request.exchange.continue_while([&] { return request.check_still_allowed(); });
  return {};
}

}  // namespace hutch::rest
