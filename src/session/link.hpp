#pragma once

#include <thread>

#include "session/keeper.hpp"

namespace hutch::session {

/// One process's share in a running sandbox. It is thread-safe.
class Link {
 public:
  /// Starts a temporary session's sandbox, which this then owns.
  static Result<std::shared_ptr<Link>> own(std::shared_ptr<Store> store,
                                           std::unique_ptr<sandbox::Sandbox> begun);

  /// Joins a kept session's sandbox, starting its keeper if there is none.
  static Result<std::shared_ptr<Link>> join(const Store& store);

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { close(); }

  [[nodiscard]] const std::shared_ptr<sandbox::Access>& access() const { return access_; }
  [[nodiscard]] bool was_inherited() const { return maker_ != getpid(); }

  template <class Request>
  Result<typename Request::Reply> ask(const Request& request, std::vector<int> fds = {}) {
    TRY(wake_keeper());
    return TRY(session::ask(keeper_, request, std::move(fds))).message;
  }

  /// Gives up its share. A sandbox that it owns has gone when this returns.
  void close();

 private:
  Link() = default;

  /// A temporary session's keeper gets a thread only when it has something to do.
  Result<> wake_keeper();

  pid_t maker_ = getpid();
  std::shared_ptr<sandbox::Access> access_;
  std::mutex mutex_;
  sys::Socket keeper_;
  std::unique_ptr<Keeper> owned_;
  std::unique_ptr<std::thread> thread_;
  bool closed_ = false;
};

/// A connection to a kept session's keeper, if it has one now.
std::optional<sys::Socket> find_keeper(const Store& store);

/// Stops a kept session's sandbox. None can start until the descriptor is closed.
Result<sys::Fd> hold_stopped(const sys::Dir& session);

/// Has a kept session's sandbox, if it is running, take up a narrowed policy.
Result<> refresh_keeper(const Store& store);

}  // namespace hutch::session
