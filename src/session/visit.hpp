#pragma once

#include "base/wire/messages.hpp"
#include "session/state.hpp"

/// Asking a keeper something without joining its sandbox.
namespace hutch::session {

/// Like `find_keeper`, but it fails at once if the keeper has too many connections waiting.
Result<std::optional<sys::Socket>> find_keeper_now(const sys::Dir& session);

/// Gives nothing if the sandbox is not running. It neither starts the sandbox nor keeps it up.
template <class Request>
Result<std::optional<typename Request::Reply>> visit_keeper(
    Session::State& state, const Request& request,
    std::chrono::milliseconds patience = 3 * kKeeperPatience) {
  if (!state.store().is_kept()) {
    const std::shared_ptr<Link> link = TRY(state.link_if_running());
    if (!link) return std::nullopt;
    auto reply = link->ask(request);
    if (!reply && isolation::is_stop(reply.error())) return std::nullopt;
    return TRY(std::move(reply));
  }
  // A keeper hangs up when it stops. One that hangs up each time does not know the request.
  constexpr int kAttempts = 5;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    TRY(state.store().check_exists());
    const std::optional<sys::Socket> keeper = TRY(find_keeper_now(state.store().dir()));
    if (!keeper) return std::nullopt;
    auto reply = ask(*keeper, request, {}, patience);
    if (reply || !keeper_has_gone(reply.error())) return TRY(std::move(reply)).message;
  }
  return wire::too_old();
}

}  // namespace hutch::session
