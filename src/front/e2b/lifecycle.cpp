// Connecting to a sandbox, pausing it, moving its timeout and killing it.

#include "front/e2b/handlers.hpp"

namespace hutch::e2b {
namespace {

Handled<> check_not_paused(const Record& record) {
  if (!record.is_paused) return {};
  return sys::fail(ErrorCode::SessionNotFound, "the sandbox is paused", "Connect to it first.");
}

/// Changes only the record. The operation comes first so that the server's rules for requests
/// apply.
Handled<> change_record(const Call& call, const std::function<Handled<>(Record&)>& change) {
  TRY(call.perform("list_jobs"));
  TRY(call.update(change));
  return call.reply_nothing();
}

/// The sandbox's token may have been revoked through hutch's own API.
Handled<> renew_access_token(const Call& call, Record& record) {
  const bool is_valid = call.sign_in_with(record.access_token, call.subject).has_value();
  TRY(call.sign_in(call.subject));
  if (!is_valid) record.access_token = json::text(TRY(call.perform("issue_token")), "token");
  return {};
}

}  // namespace

Handled<> connect_sandbox(const Call& call) {
  TRY(call.open());
  const Json body = TRY(call.body({{"timeout", Seconds}, {"memory", Flag}, {"autoPause", Flag}}));
  const std::chrono::seconds timeout = timeout_in(call, body);
  bool was_paused = false;
  const Record record = TRY(call.update([&](Record& changed) -> Handled<> {
    was_paused = changed.is_paused;
    TRY(renew_access_token(call, changed));
    TRY(call.perform(was_paused && !body.value("memory", true) ? "stop" : "resume"));
    // Connecting never shortens the life of a running sandbox.
    if (was_paused || changed.ends < audit::now() + timeout) changed.run_for(timeout);
    changed.auto_pause = body.value("autoPause", changed.auto_pause);
    return {};
  }));
  const bool is_resume = call.request.exchange.path().ends_with("/resume");
  return call.reply(was_paused || is_resume ? 201 : 200, connection_to(call.subject, record));
}

Handled<> pause_sandbox(const Call& call) {
  TRY(call.open());
  const Json body = TRY(call.body({{"memory", Flag}, {"requireHealthyGuest", Flag}}));
  const bool keeps_memory = body.value("memory", true);
  TRY(call.update([&](Record& record) -> Handled<> {
    if (record.is_paused) return sys::fail(ErrorCode::SessionBusy, "the sandbox is already paused");
    TRY(call.perform(keeps_memory ? "pause" : "stop"));
    record.mark_paused(keeps_memory);
    return {};
  }));
  return call.reply_nothing();
}

Handled<> set_timeout(const Call& call) {
  TRY(call.open());
  const Json body = TRY(call.body({{"timeout", Seconds, "", true}}));
  return change_record(call, [&](Record& record) -> Handled<> {
    TRY(check_not_paused(record));
    record.run_for(timeout_in(call, body));
    return {};
  });
}

Handled<> refresh_sandbox(const Call& call) {
  TRY(call.open());
  const Json body = TRY(call.body({{"duration", Seconds}}));
  const std::chrono::seconds duration = seconds_in(body, "duration", std::chrono::seconds(15));
  return change_record(call, [&](Record& record) -> Handled<> {
    TRY(check_not_paused(record));
    record.ends = std::max(record.ends, audit::now() + duration);
    return {};
  });
}

Handled<> set_retention(const Call& call) {
  TRY(call.open());
  const auto retention = TRY(retention_in(TRY(call.body({{"pausedRetentionSeconds", Count}}))));
  return change_record(call, [&](Record& record) -> Handled<> {
    record.retention = retention;
    return {};
  });
}

Handled<> kill_sandbox(const Call& call) {
  // A sandbox whose record is damaged can still be killed.
  if (const auto opened = call.open();
      !opened && opened.error().error.code != ErrorCode::SessionDamaged)
    return tl::make_unexpected(opened.error());
  TRY(call.perform("delete_session"));
  call.sandboxes.forget(call.request.session);
  return call.reply_nothing();
}

}  // namespace hutch::e2b
