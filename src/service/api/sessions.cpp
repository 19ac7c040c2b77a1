// The operations that make, list and delete a server's sessions.

#include "base/sys/random.hpp"
#include "service/api/handlers.hpp"
#include "service/registry/tokens.hpp"
#include "session/home.hpp"

namespace hutch::api {

Capped<Answer> list_sessions(const RegistryCall& call) {
  std::vector<SessionInfo> sessions = TRY(Session::list(call.registry.host()));
  const auto wanted = call.arguments.value("labels", Labels());
  std::erase_if(sessions, [&](const SessionInfo& info) {
    return !std::ranges::includes(info.labels, wanted);
  });
  return Answer{json::view(json::Sessions{sessions})};
}

Capped<Answer> open_session(const RegistryCall& call) {
  const Json& arguments = call.arguments;
  const Host& host = call.registry.host();
  const std::string id =
      arguments.contains("id") ? json::text(arguments, "id") : TRY(sys::random_name());
  const Policy policy = TRY(call.registry.narrowed(json::text(arguments, "policy")));
  Result<Session> session = Session::open(host, id);
  if (!session && session.error().code == ErrorCode::SessionNotFound) {
    session = TRY(call.registry.create(id, policy));
    if (arguments.contains("labels")) TRY(session->set_labels(arguments["labels"].get<Labels>()));
  } else if (session && arguments.contains("policy")) {
    session = Session::open_or_create(host, id, policy);
  }
  return Answer{json::view(TRY(TRY(session).info()))};
}

Capped<Answer> delete_session(const RegistryCall& call) {
  TRY(call.registry.remove(call.id));
  return Answer();
}

Capped<Answer> fork_session(const RegistryCall& call) {
  const Json& arguments = call.arguments;
  const std::string id =
      arguments.contains("id") ? json::text(arguments, "id") : TRY(sys::random_name());
  const std::string snapshot = json::text(arguments, "snapshot");
  // `fork_from` would take an empty name for none.
  TRY(session::check_name("session ID", id));
  if (arguments.contains("snapshot")) TRY(session::check_name("snapshot name", snapshot));
  const auto lease = TRY(call.registry.lease(call.id, registry::Need::Storage));
  const Session forked =
      TRY(call.registry.add([&] { return lease.session().fork_from(snapshot, id); }));
  return Answer{json::view(TRY(forked.info()))};
}

Capped<Answer> set_policy(const RegistryCall& call) {
  const Policy policy = TRY(call.registry.narrowed(json::text(call.arguments, "policy")));
  TRY(TRY(Session::open(call.registry.host(), call.id)).set_policy(policy));
  return Answer();
}

// SEAM: one token at a time, and expiry.
Capped<Answer> revoke_token(const RegistryCall& call) {
  TRY(registry::revoke_tokens(call.registry.host(), call.id));
  return Answer();
}

Capped<Answer> issue_token(const RegistryCall& call) {
  const auto lease = TRY(call.registry.lease(call.id, registry::Need::Storage));
  return Answer{json::view(json::Token{TRY(registry::issue_token(lease.session()))})};
}

}  // namespace hutch::api
