// The operations that make, list and delete a server's sessions, and their tokens.

#include <cmath>

#include "base/sys/random.hpp"
#include "service/api/handlers.hpp"
#include "service/registry/tokens.hpp"
#include "session/home.hpp"
#include "session/labels.hpp"

namespace hutch::api {
namespace {

/// The stored ID for the argument `id`, or for a random one.
Result<std::string> chosen_id(const RegistryCall& call) {
  return call.caller.tenant->stored_id(
      call.arguments.contains("id") ? json::text(call.arguments, "id") : TRY(sys::random_name()));
}

Result<std::vector<SessionInfo>> sessions_of(const Host& host, const registry::Tenant& tenant) {
  if (tenant.is_operator()) return Session::list(host);
  std::vector<SessionInfo> infos;
  for (const sys::Dir::Entry& entry :
       TRY(TRY(TRY(session::Home::open(host)).sessions()).entries())) {
    if (!tenant.owns(entry.name)) continue;
    const auto info = Session::open(host, entry.name).and_then(&Session::info);
    // One that is damaged is listed too, so that it can be found and deleted.
    if (info || info.error().code == ErrorCode::SessionDamaged) {
      infos.push_back(info.value_or(SessionInfo{entry.name}));
    } else if (info.error().code != ErrorCode::SessionNotFound) {
      return sys::Failure(info.error());
    }
  }
  std::ranges::sort(infos, {}, [&](const SessionInfo& info) { return tenant.shown(info.id); });
  return infos;
}

}  // namespace

Capped<Answer> list_sessions(const RegistryCall& call) {
  std::vector<SessionInfo> sessions = TRY(sessions_of(call.registry.host(), *call.caller.tenant));
  const auto wanted = call.arguments.value("labels", Labels());
  std::erase_if(sessions, [&](const SessionInfo& info) {
    return !std::ranges::includes(info.labels, wanted);
  });
  return Answer{json::view(json::Sessions{sessions})};
}

Capped<Answer> open_session(const RegistryCall& call) {
  const Host& host = call.registry.host();
  const std::string id = TRY(chosen_id(call));
  const auto owner = TRY(call.registry.owner_of(id));
  const std::string toml = json::text(call.arguments, "policy");
  const auto labels = call.arguments.value("labels", Labels());
  TRY(session::check_labels(labels));
  Result<Session> session = Session::open(host, id);
  if (!session && session.error().code == ErrorCode::SessionNotFound) {
    session = TRY(call.registry.create(id, TRY(registry::narrowed(host, *owner, toml))));
    if (!labels.empty()) TRY(session->set_labels(labels));
  } else if (session && call.arguments.contains("policy")) {
    const auto lease =
        TRY(call.registry.lease(id, registry::Need::Storage, registry::Use::ReadOrRemove));
    TRY(registry::check_has_policy(host, *owner, lease.session(), toml));
  }
  return Answer{json::view(TRY(TRY(session).info()))};
}

Capped<Answer> delete_session(const RegistryCall& call) {
  TRY(call.registry.remove(call.id));
  return Answer();
}

Capped<Answer> fork_session(const RegistryCall& call) {
  const std::string id = TRY(chosen_id(call));
  const std::string snapshot = json::text(call.arguments, "snapshot");
  // `fork_from` would take an empty name for none.
  if (call.arguments.contains("snapshot")) TRY(session::check_name("snapshot name", snapshot));
  const auto lease = TRY(call.registry.lease(call.id, registry::Need::Storage));
  const Session forked =
      TRY(call.registry.add(id, [&] { return lease.session().fork_from(snapshot, id); }));
  return Answer{json::view(TRY(forked.info()))};
}

Capped<Answer> set_policy(const RegistryCall& call) {
  const auto lease = TRY(lease_record(call));
  registry::Tenant owner = *TRY(call.registry.owner_of(call.id));
  // A session keeps its image, whichever the ceiling names for new ones.
  owner.ceiling.filesystem.image = TRY(lease.session().policy()).filesystem.image;
  const Policy policy =
      TRY(registry::narrowed(call.registry.host(), owner, json::text(call.arguments, "policy")));
  TRY(call.registry.set_policy(lease, policy));
  return Answer();
}

Capped<Answer> issue_token(const RegistryCall& call) {
  std::optional<std::int64_t> expires;
  if (const Json& seconds = json::member(call.arguments, "expires_in"); seconds.is_number()) {
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    expires = static_cast<std::int64_t>(std::ceil(now.count() + seconds.get<double>()));
  }
  const auto lease = TRY(lease_record(call));
  const registry::IssuedToken issued = TRY(registry::issue_token(
      lease.session(), call.caller.tenant->suffix(), call.caller.token_hash, expires));
  return Answer{json::view(json::Token{issued.token, issued.id, expires})};
}

Capped<Answer> revoke_token(const RegistryCall& call) {
  const Host& host = call.registry.host();
  TRY(Session::open(host, call.id));
  TRY(call.arguments.contains("token_id")
          ? registry::revoke_token(host, call.id, json::text(call.arguments, "token_id"))
          : registry::revoke_tokens(host, call.id));
  return Answer();
}

}  // namespace hutch::api
