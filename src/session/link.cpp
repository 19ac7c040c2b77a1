#include "session/link.hpp"

#include "base/sys/relay.hpp"
#include "isolation/backends/backends.hpp"

namespace hutch::session {
namespace {

/// A new keeper may have to prepare a root, which reads every package's list from a cold disk.
constexpr std::chrono::minutes kStartPatience{5};

}  // namespace

Result<std::shared_ptr<Link>> Link::own(std::shared_ptr<Store> store,
                                        sys::Local<isolation::Machine> begun) {
  std::shared_ptr<Link> link(new Link);
  link->owned_ = TRY(Keeper::start(std::move(store), std::move(begun)));
  link->guest_ = link->owned_->guest();
  if (link->owned_->has_own_work()) TRY(link->wake_keeper());
  return link;
}

Result<std::shared_ptr<Link>> Link::join(Store& store, IfStopped if_stopped) {
  auto link =
      retry_while_busy<std::shared_ptr<Link>>([&] { return try_to_join(store, if_stopped); });
  // The keeper finds the session by its ID, which a new session may have taken meanwhile.
  TRY(store.check_exists());
  return link;
}

Result<std::optional<std::shared_ptr<Link>>> Link::try_to_join(Store& store, IfStopped if_stopped) {
  TRY(store.check_exists());
  std::optional<sys::Socket> keeper = TRY(find_keeper(store.dir()));
  const bool is_new = !keeper;
  if (is_new && if_stopped == IfStopped::GiveNull) return std::shared_ptr<Link>();
  if (is_new && TRY(is_being_stopped(store.dir()))) return std::nullopt;
  if (is_new) keeper = TRY(spawn_keeper(store));

  const sys::Fd table = TRY(CommandTable::make_file());
  auto joined =
      session::ask(*keeper, Join{}, {table.get()}, is_new ? kStartPatience : wire::kReplyPatience);
  if (!joined && keeper_has_gone(joined.error())) return std::nullopt;
  if (joined ? joined->message.version != kKeeperVersion : joined.error().system_error == EPROTO) {
    if (is_new) {
      return sys::fail(ErrorCode::HostNotReady, "hutch-keeper is from another release of hutch",
                       "If hutch was upgraded while this program ran, restart this program.");
    }
    stop_keeper(*keeper);
    TRY(store.record(audit::SessionEvent{audit::SessionEvent::Action::Stopped,
                                         "it was started by another release of hutch"}));
    return std::nullopt;
  }
  auto [welcome, fds] = TRY(std::move(joined));
  std::shared_ptr<Link> link(new Link);
  link->keeper_ = *std::move(keeper);
  link->keeper_.limit_sending();
  link->commands_ = TRY(CommandTable::open(table));
  link->guest_ = TRY(isolation::join({std::move(welcome.guest), std::move(fds)}));
  return link;
}

Result<> Link::wake_keeper() {
  const std::scoped_lock lock(mutex_);
  if (keeper_) return {};
  if (closed_) return isolation::stopped();
  if (is_inherited()) {
    return sys::fail(ErrorCode::SessionBusy, "the session's sandbox belongs to another process",
                     "To share a session between processes, give it an ID.");
  }
  auto [ours, theirs] = TRY(sys::Socket::pair());
  keeper_ = std::move(ours);
  thread_ = sys::make_local<std::thread>([this, member = std::move(theirs)]() mutable {
    sys::block_signals();
    owned_->serve(std::move(member), {});
  });
  return {};
}

Result<wire::Received<Loan>> Link::borrow(const BorrowContext& request, sys::Socket& loan) {
  auto reply = wire::request(keeper_, KeeperRequest(request)).and_then([&](sys::Socket answer) {
    loan = std::move(answer);
    return wire::receive_reply<Loan>(loan, "the session's keeper", 3 * kKeeperPatience);
  });
  if (!reply && keeper_has_gone(reply.error())) return isolation::stopped();
  return reply;
}

void Link::close() {
  if (is_inherited()) return;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  if (guest_ && !owned_) guest_->drop_spares();
  if (keeper_ && owned_) (void)session::ask(keeper_, Stop{});
  if (keeper_ && !owned_) (void)session::ask(keeper_, Leave{}, {}, kKeeperPatience);
  if (thread_) thread_->join();
  owned_.reset();
}

}  // namespace hutch::session
