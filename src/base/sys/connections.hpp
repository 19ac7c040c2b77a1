#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "base/sys/clock.hpp"
#include "base/sys/fd.hpp"

namespace hutch::sys {

/// A thread for each connection, up to a limit. It is thread-safe, and outlasts its threads.
class Connections {
 public:
  using Handler = std::function<void(const Fd&)>;

  explicit Connections(std::size_t limit) : limit_(limit) {}
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  /// Takes `connection` and serves it, unless the limit has been reached.
  bool try_to_serve(Fd& connection, const Handler& handler);

  /// shutdown(2) on each, which wakes its thread.
  void shut_down(int how);

  /// Whether all had ended by `deadline`.
  bool await_none(Instant deadline);

 private:
  struct Entry {
    Fd connection;
    std::thread thread;
  };

  std::size_t limit_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::list<Entry> live_, done_;
};

}  // namespace hutch::sys
