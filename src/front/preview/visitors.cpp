#include "front/preview/visitors.hpp"

#include "base/sys/clock.hpp"

namespace hutch::preview {

Visitors::Turn::~Turn() {
  if (visitors_ == nullptr) return;
  const std::scoped_lock lock(visitors_->mutex_);
  --visitors_->total_;
  if (--visitors_->by_session_[session_] == 0) visitors_->by_session_.erase(session_);
  visitors_->ended_.notify_all();
}

rest::Handled<Visitors::Turn> Visitors::admit(const std::string& session,
                                              const std::function<bool()>& has_left) {
  using namespace std::chrono_literals;
  const sys::Instant deadline = sys::Clock::now() + 3s;
  std::unique_lock lock(mutex_);
  const auto session_is_full = [&] {
    const auto found = by_session_.find(session);
    return found != by_session_.end() && found->second >= most_in_session_;
  };
  const auto has_room = [&] { return total_ < most_ && !session_is_full(); };
  // The server may drop a waiting connection to make room for a new one, and then waits for it.
  while (!ended_.wait_for(lock, 20ms, has_room)) {
    if (sys::Clock::now() < deadline && !has_left()) continue;
    return rest::refuse(session_is_full() ? 429 : 503, ErrorCode::SessionBusy,
                        "there are too many visitors", "Try again shortly.");
  }
  ++total_;
  ++by_session_[session];
  return Turn(*this, session);
}

}  // namespace hutch::preview
