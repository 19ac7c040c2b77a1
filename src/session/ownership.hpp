#pragma once

#include <thread>

#include "base/sys/socket.hpp"
#include "session/store.hpp"

/// Finding, starting and stopping the keeper of a kept session.
///
/// The keeper holds a flock(2) on the file `owner.lock`, and so does whoever needs the session to
/// stay stopped. One that is waiting for it marks the file with an fcntl(2) lock, and no new keeper
/// is started meanwhile. So a stop wins over any number of starts.
namespace hutch::session {

/// Repeats `attempt` until it gives a value, while the session is starting, stopping or restoring.
template <class T>
Result<T> retry_while_busy(const std::function<Result<std::optional<T>>()>& attempt) {
  using namespace std::chrono_literals;
  const sys::Instant deadline = sys::Clock::now() + 1min;
  for (auto pause = 250us; sys::Clock::now() < deadline;
       pause = std::min<decltype(pause)>(2 * pause, 100ms)) {
    if (std::optional<T> value = TRY(attempt())) return *std::move(value);
    std::this_thread::sleep_for(pause);
  }
  return sys::fail(ErrorCode::SessionBusy, "another process has held the session for a minute");
}

bool keeper_has_gone(const Error& error);

/// A connection to the keeper, if there is one now. `session` is the session's directory.
Result<std::optional<sys::Socket>> find_keeper(const sys::Dir& session);

/// A connection to a new keeper. That one exits at once if another has become the owner.
Result<sys::Socket> spawn_keeper(const Store& store);

/// Asks a keeper to stop, and kills it if it does not.
void stop_keeper(const sys::Socket& keeper);

Result<bool> is_being_stopped(const sys::Dir& session);

/// While this lasts, the session's sandbox is stopped and cannot start.
class HeldStopped {
 public:
  static Result<HeldStopped> take(const sys::Dir& session);
  HeldStopped(HeldStopped&&) noexcept = default;
  HeldStopped& operator=(HeldStopped&&) = delete;
  ~HeldStopped();

 private:
  explicit HeldStopped(sys::Fd file) : file_(std::move(file)) {}

  sys::Fd file_;
};

/// Has the sandbox, if it is running, take up a narrowed policy.
Result<> refresh_keeper(const Store& store);

}  // namespace hutch::session
