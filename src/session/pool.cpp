#include "hutch/pool.hpp"

#include <atomic>

#include "session/standby.hpp"

namespace hutch {

struct Pool::State {
  /// Null in a forked child, which lacks the thread and may have a copy of a held mutex.
  [[nodiscard]] session::Standby* own_standby() const {
    return standby.get_deleter().is_inherited() ? nullptr : standby.get();
  }

  Host host;
  Policy policy;
  std::size_t size = 0;
  std::atomic<bool> closed = false;
  sys::Local<session::Standby> standby;
};

Result<Pool> Pool::create(const Host& host, const Policy& policy, std::size_t size) {
  auto state = std::make_shared<State>();
  state->host = host;
  // The program may change its directory while the pool runs.
  state->host.home = TRY(session::Home::open(host)).path();
  state->host.helpers = sys::real_path(host.helpers).value_or(host.helpers);
  state->policy = policy;
  state->size = size;
  state->standby =
      sys::make_local<session::Standby>(state->host, policy, session::ReadySandbox::for_temporary);
  TRY(state->standby->fill(size));
  return Pool(std::move(state));
}

Result<Session> Pool::session() {
  if (state_->closed) return sys::fail(ErrorCode::InvalidArgument, "the pool is closed");
  if (session::Standby* standby = state_->own_standby()) {
    if (std::optional<session::ReadySandbox> ready = standby->take())
      return std::move(*ready).into_temporary();
  }
  Session session = TRY(Session::temporary(state_->host, state_->policy));
  TRY(session.start());
  return session;
}

PoolStats Pool::stats() const {
  const session::Standby* standby = state_->own_standby();
  return standby != nullptr ? standby->stats() : PoolStats{.size = state_->size};
}

void Pool::close() {
  state_->closed = true;
  if (session::Standby* standby = state_->own_standby()) standby->close();
}

}  // namespace hutch
