#include "session/ready_sandbox.hpp"

#include "audit/log.hpp"
#include "session/state.hpp"

namespace hutch::session {

Result<ReadySandbox> ReadySandbox::prepare(std::shared_ptr<Store> store) {
  ReadySandbox ready;
  ready.view_ = TRY(HostView::take(*store));
  TRY(audit::create(store->dir()));
  ready.store_ = std::move(store);
  return ready;
}

Result<ReadySandbox> ReadySandbox::for_temporary(const Host& host, const Policy& policy) {
  ReadySandbox ready = TRY(prepare(TRY(Store::temporary(host, policy, {}))));
  ready.link_ = TRY(Link::own(ready.store_, nullptr));
  return ready;
}

Result<ReadySandbox> ReadySandbox::for_kept(const Host& host, const Policy& policy) {
  ReadySandbox ready = TRY(prepare(TRY(Store::draft(host, policy))));
  ready.link_ = TRY(Link::join(*ready.store_));
  return ready;
}

Session ReadySandbox::into_temporary() && {
  store_->mark_created();
  return Session::State::running(std::move(store_), std::move(link_));
}

// The keeper learns the ID first, because any client can reach it once the directory has moved.
// The sandbox's mounts follow that directory.
Result<Session> ReadySandbox::into_kept(const std::string& id) && {
  TRY(link_->ask(TakeId{id}));
  std::shared_ptr<Store> kept = TRY(store_->keep_as(id));
  return Session::State::running(std::move(kept), std::move(link_));
}

}  // namespace hutch::session
