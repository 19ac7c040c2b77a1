#include "session/state.hpp"

#include "session/guards.hpp"
#include "session/pausing.hpp"

namespace hutch {

using session::Link;

std::shared_ptr<Link> Session::State::usable_link(const std::shared_ptr<Link>& stopped) const {
  // A forked child joins a kept session for itself, and borrows a temporary one.
  const bool usable = link_ && link_ != stopped && link_->guest()->is_alive() &&
                      !(store_->is_kept() && link_->is_inherited());
  return usable ? link_ : nullptr;
}

Result<std::shared_ptr<Link>> Session::State::link(const std::shared_ptr<Link>& stopped) {
  std::shared_ptr<Link> joined = TRY(join(stopped));
  // If this fails, the sandbox still wakes by itself for whatever needs its processes.
  if (session::has_paused_mark(*store_)) (void)joined->ask(session::SetPaused{false});
  if (!session::has_unguarded_path(TRY(store_->rules())->policy(), !store_->workspace().empty(),
                                   joined->guest()->files()))
    return joined;
  // Only a start can add a mount.
  TRY(while_stopped([&]() -> Result<> {
    TRY(store_->record(audit::SessionEvent{audit::SessionEvent::Action::Stopped,
                                           "a protected or hidden path appeared"}));
    return {};
  }));
  return join(joined);
}

Result<std::shared_ptr<Link>> Session::State::join(const std::shared_ptr<Link>& stopped,
                                                   Link::IfStopped if_stopped) {
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<Link> usable = usable_link(stopped)) return usable;
  if (!store_->is_kept()) {
    if (link_) std::exchange(link_, nullptr)->close();
    if (begun_.get_deleter().is_inherited()) begun_ = {};
    link_ = TRY(Link::own(store_, std::move(begun_)));
    return link_;
  }
  // Another thread must be able to stop the session while this one waits for its keeper.
  std::shared_ptr<Link> old = std::exchange(link_, nullptr);
  lock.unlock();
  old.reset();
  std::shared_ptr<Link> joined = TRY(Link::join(*store_, if_stopped));
  lock.lock();
  if (!usable_link(stopped)) old = std::exchange(link_, joined);
  std::shared_ptr<Link> chosen = link_;
  lock.unlock();
  return chosen;
}

Result<std::shared_ptr<Link>> Session::State::link_if_running() {
  TRY(store_->check_exists());
  if (store_->is_kept()) return join(nullptr, Link::IfStopped::GiveNull);
  const std::scoped_lock lock(mutex_);
  return usable_link(nullptr);
}

Result<> Session::State::while_stopped(const std::function<Result<>()>& work) {
  TRY(store_->check_exists());
  std::optional<Result<session::HeldStopped>> held;
  if (store_->is_kept()) held.emplace(session::HeldStopped::take(store_->dir()));
  TRY(store_->check_exists());
  if (held && !*held) return sys::Failure(held->error());
  const std::scoped_lock lock(mutex_);
  if (link_) std::exchange(link_, nullptr)->close();
  Result<> done = work();
  disk::release_if_idle(store_->dir(), session::kData);
  return done;
}

}  // namespace hutch
