#pragma once

#include <thread>

#include "session/keeper.hpp"
#include "session/ownership.hpp"

namespace hutch::session {

/// One process's share in a running sandbox. It is thread-safe.
class Link {
 public:
  /// Starts a temporary session's sandbox, which this then owns.
  static Result<std::shared_ptr<Link>> own(std::shared_ptr<Store> store,
                                           sys::Local<isolation::Machine> begun);

  enum class IfStopped : std::uint8_t { Start, GiveNull };

  /// Joins a kept session's sandbox. That does not wake it.
  static Result<std::shared_ptr<Link>> join(Store& store, IfStopped if_stopped = IfStopped::Start);

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { close(); }

  [[nodiscard]] const std::shared_ptr<isolation::Guest>& guest() const { return guest_; }
  [[nodiscard]] const CommandTable& commands() const { return commands_; }
  [[nodiscard]] bool is_inherited() const { return origin_.is_inherited(); }

  /// Gives `isolation::stopped()` if the keeper has gone. `wait` is how long the request itself
  /// tells the keeper to wait.
  template <class Request>
  Result<typename Request::Reply> ask(const Request& request, std::vector<int> fds = {},
                                      std::chrono::milliseconds wait = {}) {
    TRY(wake_keeper());
    auto reply = session::ask(keeper_, request, std::move(fds), wait + 3 * kKeeperPatience);
    if (!reply && keeper_has_gone(reply.error())) return isolation::stopped();
    return TRY(std::move(reply)).message;
  }

  /// `loan` gets the socket that stands for the loan.
  Result<wire::Received<Loan>> borrow(const BorrowContext& request, sys::Socket& loan);

  /// Gives up its share. A sandbox that it owns has gone when this returns.
  void close();

 private:
  Link() = default;

  /// Gives nothing if it is worth trying again.
  static Result<std::optional<std::shared_ptr<Link>>> try_to_join(Store& store,
                                                                  IfStopped if_stopped);

  /// A temporary session's keeper gets a thread only when it has something to do.
  Result<> wake_keeper();

  sys::Origin origin_;
  std::shared_ptr<isolation::Guest> guest_;
  CommandTable commands_;
  std::mutex mutex_;
  sys::Socket keeper_;
  sys::Local<Keeper> owned_;
  sys::Local<std::thread> thread_;
  bool closed_ = false;
};

/// Gives a link to the running sandbox, other than one that turned out to have stopped.
using Connector =
    std::function<Result<std::shared_ptr<Link>>(const std::shared_ptr<Link>& stopped)>;

/// Does `work`, and does it again on a new sandbox if it meets a stop. `link` may be null at first.
template <class Work>
auto despite_stops(const Connector& connect, Work work, std::shared_ptr<Link> link = {})
    -> decltype(work(link)) {
  constexpr int kAttempts = 20;
  if (!link) link = TRY(connect(nullptr));
  for (int attempt = 1;; ++attempt) {
    auto result = work(link);
    if (result || !isolation::is_stop(result.error()) || attempt == kAttempts) return result;
    link = TRY(connect(link));
  }
}

}  // namespace hutch::session
