#include "front/rest/clients.hpp"

#include <sys/socket.h>

#include "service/registry/descriptors.hpp"

namespace hutch::rest {
namespace {

/// A new connection is not dropped for this long, so that it has time to send its token.
constexpr std::chrono::milliseconds kTimeToShowToken{250};

constexpr std::size_t kMaxSessionBodyBytes = 128 << 20;

}  // namespace

std::size_t Clients::capacity() {
  return std::clamp<std::size_t>(registry::descriptor_limit() / 4, 1, kMaxConnections);
}

Handled<Clients::Handle> Clients::add(int socket) {
  std::unique_lock lock(mutex_);
  if (clients_.size() >= capacity() && !drop_one(lock)) {
    return refuse(503, ErrorCode::SessionBusy,
                  "the server has " + std::to_string(clients_.size()) + " connections already",
                  "Try again shortly.");
  }
  return clients_.emplace(clients_.end(), socket);
}

void Clients::remove(Handle client) {
  const std::scoped_lock lock(mutex_);
  clients_.erase(client);
  removed_.notify_all();
}

bool Clients::drop_one() {
  std::unique_lock lock(mutex_);
  return drop_one(lock);
}

bool Clients::drop_one(std::unique_lock<std::mutex>& lock) {
  // Only the thread that accepts connections calls this, so the list can only shrink meanwhile.
  const auto has_shrunk = [&, size = clients_.size()] { return clients_.size() < size; };
  while (!has_shrunk()) {
    // Those that never showed a token go first, and then those that have been idle the longest.
    const sys::Instant now = sys::Clock::now();
    const auto rank = [&](const Client& client) {
      return std::tuple(client.is_busy || client.was_dropped,
                        now < client.arrived + kTimeToShowToken, client.has_shown_token,
                        client.idle_since);
    };
    const auto first = std::ranges::min_element(clients_, {}, rank);
    if (first == clients_.end() || first->is_busy || first->was_dropped) return false;
    if (const sys::Instant due = first->arrived + kTimeToShowToken; now < due) {
      removed_.wait_until(lock, due, has_shrunk);
      continue;
    }
    first->was_dropped = true;
    shutdown(first->socket, SHUT_RDWR);
    return removed_.wait_for(lock, std::chrono::seconds(1), has_shrunk);
  }
  return true;
}

Handled<> Clients::begin_request(Handle client, const std::string& session, bool is_owner,
                                 std::string_view tenant) {
  const std::scoped_lock lock(mutex_);
  if (client->was_dropped) return refuse(503, ErrorCode::SessionBusy, "the connection was dropped");
  // One request may perform several operations, and is counted once.
  if (client->is_busy && client->session == session && client->is_owner == is_owner) return {};
  std::size_t in_session = 0;
  std::size_t of_tenant = 0;
  std::size_t not_the_operators = 0;
  for (const Client& other : clients_) {
    if (!other.is_busy || &other == &*client) continue;
    not_the_operators += other.is_operator() ? 0 : 1;
    // The two kinds are counted apart, so that a session's token cannot keep its owner out.
    if (other.is_owner != is_owner) continue;
    in_session += other.session == session ? 1 : 0;
    of_tenant += other.tenant == tenant ? 1 : 0;
  }
  using Cap = registry::Refusal::Cap;
  if (!session.empty() && in_session >= max_session_requests_)
    return registry::at_cap(Cap::Session, "the session has too many requests open");
  if (!tenant.empty() && of_tenant >= capacity() / 4)
    return registry::at_cap(Cap::Tenant, "the tenant has too many requests open");
  if (!(is_owner && tenant.empty()) && not_the_operators >= capacity() * 3 / 4)
    return registry::at_cap(Cap::Server, "the server has too many requests open");
  client->has_shown_token = true;
  client->is_busy = true;
  client->is_owner = is_owner;
  client->tenant = tenant;
  client->session = session;
  client->session_was_deleted = false;
  return {};
}

void Clients::end_request(Handle client) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(client->is_busy, false)) client->idle_since = sys::Clock::now();
  client->body_bytes = 0;
}

Handled<> Clients::hold_body(Handle client, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (client->is_operator()) return {};
  client->body_bytes = bytes;
  std::size_t total = 0;
  for (const Client& other : clients_)
    total +=
        other.session == client->session && other.tenant == client->tenant ? other.body_bytes : 0;
  if (total <= kMaxSessionBodyBytes) return {};
  client->body_bytes = 0;
  return registry::at_cap(registry::Refusal::Cap::Session,
                          "the session's open requests have more than 128MiB of JSON");
}

void Clients::mark_deleted(const std::string& session) {
  const std::scoped_lock lock(mutex_);
  for (Client& client : clients_) {
    if (client.is_busy && !session.empty() && client.session == session)
      client.session_was_deleted = true;
  }
}

std::size_t Clients::vacancies() const {
  const std::size_t most = capacity();
  const std::scoped_lock lock(mutex_);
  return most - std::min(most, clients_.size());
}

}  // namespace hutch::rest
