#include "base/sys/connections.hpp"

#include <sys/socket.h>

#include "base/sys/relay.hpp"

namespace hutch::sys {

Connections::~Connections() {
  shut_down(SHUT_RDWR);
  await_none(kNever);
  for (Entry& entry : done_) entry.thread.join();
}

bool Connections::try_to_serve(Fd& connection, const Handler& handler) {
  const std::scoped_lock lock(mutex_);
  for (; !done_.empty(); done_.pop_front()) done_.front().thread.join();
  if (live_.size() >= limit_) return false;
  const auto entry = live_.emplace(live_.end(), Entry{std::move(connection)});
  try {
    entry->thread = std::thread([this, entry, handler] {
      block_signals();
      handler(entry->connection);
      const std::scoped_lock ending(mutex_);
      entry->connection.close();
      done_.splice(done_.end(), live_, entry);
      ended_.notify_all();
    });
  } catch (const std::system_error&) {
    connection = std::move(entry->connection);
    live_.erase(entry);
    return false;
  }
  return true;
}

void Connections::shut_down(int how) {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : live_) shutdown(entry.connection.get(), how);
}

bool Connections::await_none(Instant deadline) {
  std::unique_lock lock(mutex_);
  return ended_.wait_until(lock, deadline, [&] { return live_.empty(); });
}

}  // namespace hutch::sys
