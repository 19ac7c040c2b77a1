#include "front/preview/visitors.hpp"

#include "base/sys/clock.hpp"
#include "service/registry/tenant.hpp"

namespace hutch::preview {

Visitors::Turn::~Turn() {
  if (visitors_ == nullptr) return;
  const std::scoped_lock lock(visitors_->mutex_);
  --visitors_->total_;
  if (--visitors_->by_session_[session_] == 0) visitors_->by_session_.erase(session_);
  visitors_->ended_.notify_all();
}

bool Visitors::has_its_share(const std::string& session) const {
  const auto found = by_session_.find(session);
  if (found != by_session_.end() && found->second >= most_in_session_) return true;
  const std::string_view tenant = registry::tenant_in(session);
  if (tenant.empty()) return false;
  std::size_t of_tenant = 0;
  for (const auto& [other, count] : by_session_)
    of_tenant += registry::tenant_in(other) == tenant ? count : 0;
  return of_tenant >= most_of_tenant_;
}

rest::Handled<Visitors::Turn> Visitors::admit(const std::string& session,
                                              const std::function<bool()>& has_left) {
  using namespace std::chrono_literals;
  const sys::Instant deadline = sys::Clock::now() + 3s;
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return total_ < most_ && !has_its_share(session); };
  // The server may drop a waiting connection to make room for a new one, and then waits for it.
  while (!ended_.wait_for(lock, 20ms, has_room)) {
    if (sys::Clock::now() < deadline && !has_left()) continue;
    return rest::refuse(has_its_share(session) ? 429 : 503, ErrorCode::SessionBusy,
                        "there are too many visitors", "Try again shortly.");
  }
  ++total_;
  ++by_session_[session];
  return Turn(*this, session);
}

}  // namespace hutch::preview
