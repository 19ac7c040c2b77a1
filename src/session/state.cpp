#include "session/state.hpp"

#include <sys/file.h>

namespace hutch {

using session::Link;

Session::State::~State() {
  if (getpid() != maker_)
    (void)begun_.release();  // NOLINT(bugprone-unused-return-value): the parent's
}

Result<std::shared_ptr<Link>> Session::State::link() {
  const std::scoped_lock lock(mutex_);
  // A forked child joins a kept session for itself, and borrows a temporary one.
  if (link_ && link_->access()->is_alive() && !(store_->is_kept() && link_->was_inherited()))
    return link_;
  if (link_) std::exchange(link_, nullptr)->close();
  if (getpid() != maker_)
    (void)begun_.release();  // NOLINT(bugprone-unused-return-value): the parent's
  link_ = TRY(store_->is_kept() ? Link::join(*store_) : Link::own(store_, std::move(begun_)));
  return link_;
}

Result<std::shared_ptr<Link>> Session::State::link_if_running() {
  TRY(store_->check_exists());
  if (store_->is_kept()) return session::find_keeper(*store_) ? link() : nullptr;
  const std::scoped_lock lock(mutex_);
  return link_ && link_->access()->is_alive() ? link_ : nullptr;
}

Result<> Session::State::while_stopped(const std::function<Result<>()>& work) {
  TRY(store_->check_exists());
  const std::scoped_lock lock(mutex_);
  const sys::Fd held = store_->is_kept() ? TRY(session::hold_stopped(store_->dir())) : sys::Fd();
  if (link_) std::exchange(link_, nullptr)->close();
  Result<> done = work();
  disk::release_if_idle(store_->dir(), session::kData);
  flock(held.get(), LOCK_UN);
  return done;
}

}  // namespace hutch
