#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>

#include "base/sys/clock.hpp"
#include "front/rest/problem.hpp"

namespace hutch::rest {

/// The open connections, and what each is doing. It shares them out so that nobody can keep the
/// operator out, and no tenant the others. It is thread-safe.
///
/// A connection is busy while it has a request with a valid token. Any other connection may be
/// dropped to make room for a new one.
class Clients {
 private:
  struct Client {
    explicit Client(int descriptor) : socket(descriptor) {}

    int socket;
    sys::Instant arrived = sys::Clock::now();
    sys::Instant idle_since = arrived;
    bool has_shown_token = false;
    bool was_dropped = false;

    // These describe its present request.
    bool is_busy = false;
    bool is_owner = false;
    std::string tenant;
    std::string session;
    std::size_t body_bytes = 0;
    std::atomic<bool> session_was_deleted = false;

    [[nodiscard]] bool is_operator() const { return is_owner && tenant.empty(); }
  };

 public:
  using Handle = std::list<Client>::iterator;

  static constexpr std::size_t kMaxConnections = 1024;

  explicit Clients(std::size_t max_session_requests)
      : max_session_requests_(max_session_requests) {}

  /// Lets each session have this many more requests open. It is called before the first request.
  void add_session_requests(std::size_t count) { max_session_requests_ += count; }

  /// `kMaxConnections`, or a quarter of the limit on descriptors if that is less.
  static std::size_t capacity();

  /// Drops another connection if there is no room. Refuses only if all of them are busy.
  Handled<Handle> add(int socket);

  /// It must be called before the socket is closed.
  void remove(Handle client);

  /// Drops one connection that is not busy. Returns false if there is none.
  bool drop_one();

  /// Marks the connection busy. `session` is empty unless the request works in a session.
  /// `is_owner` is false for a session's token. `tenant` is empty for the operator.
  Handled<> begin_request(Handle client, const std::string& session, bool is_owner,
                          std::string_view tenant);
  void end_request(Handle client);

  /// Records how much of the request's body is held in memory.
  Handled<> hold_body(Handle client, std::size_t bytes);

  /// Tells the requests under way in a session that it has been deleted.
  void mark_deleted(const std::string& session);
  static bool is_marked_deleted(Handle client) { return client->session_was_deleted; }

  /// How many more connections there is room for.
  [[nodiscard]] std::size_t vacancies() const;

 private:
  bool drop_one(std::unique_lock<std::mutex>& lock);

  std::size_t max_session_requests_;
  mutable std::mutex mutex_;
  std::condition_variable removed_;
  std::list<Client> clients_;
};

}  // namespace hutch::rest
