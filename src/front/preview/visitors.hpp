#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "front/rest/problem.hpp"

namespace hutch::preview {

/// Counts the requests and WebSockets that visitors have open, so that they leave room for the
/// API's clients and for the visitors of other sessions and tenants. It is thread-safe.
class Visitors {
 public:
  /// One open request.
  class Turn {
   public:
    Turn(Visitors& visitors, std::string session)
        : visitors_(&visitors), session_(std::move(session)) {}
    Turn(Turn&& other) noexcept
        : visitors_(std::exchange(other.visitors_, nullptr)), session_(std::move(other.session_)) {}
    Turn& operator=(Turn&&) = delete;
    ~Turn();

   private:
    Visitors* visitors_;
    std::string session_;
  };

  /// Visitors may use half of the server's `connections`. Those of one tenant may use a quarter,
  /// and those of one session an eighth.
  explicit Visitors(std::size_t connections)
      : most_(std::max<std::size_t>(connections / 2, 1)),
        most_of_tenant_(std::max<std::size_t>(connections / 4, 1)),
        most_in_session_(std::max<std::size_t>(connections / 8, 1)) {}

  /// It waits a few seconds for room, since a page may ask for hundreds of files at once. It stops
  /// waiting if the visitor has left.
  rest::Handled<Turn> admit(const std::string& session, const std::function<bool()>& has_left);

 private:
  /// Whether the session, or its tenant, has all the visitors that it may. The mutex must be held.
  [[nodiscard]] bool has_its_share(const std::string& session) const;

  const std::size_t most_;
  const std::size_t most_of_tenant_;
  const std::size_t most_in_session_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::map<std::string, std::size_t> by_session_;
  std::size_t total_ = 0;
};

}  // namespace hutch::preview
