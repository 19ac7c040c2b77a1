#pragma once

#include "front/rest/routes.hpp"

namespace hutch::rest {

/// Another interface that the same server offers, such as E2B's API. It must be thread-safe.
class Front {
 public:
  Front() = default;
  Front(const Front&) = delete;
  Front& operator=(const Front&) = delete;
  virtual ~Front() = default;

  /// Whether the request is its own. It is asked before anything about the request is checked.
  [[nodiscard]] virtual bool claims(const Request& request) const = 0;

  /// A problem is logged. It is also sent in hutch's own form, if no response has begun.
  virtual Handled<> handle(Request& request) = 0;

  /// It is asked before each operation on a session, whichever interface the request came by.
  [[nodiscard]] virtual Handled<> check_operation(const Request& /*request*/,
                                                  const api::Operation& /*operation*/) const {
    return {};
  }
};

/// It is called once, before the first request. It gives null if the operator did not ask for it.
using FrontMaker = std::function<Result<std::unique_ptr<Front>>(Service&)>;

/// A hostile web page can make a browser send requests here. This refuses them.
Result<> check_host_and_origin(const Request& request);

/// Lets the request act with `token` on the session that its holder knows as `id`, or on none if
/// that is empty. It sets `Request::session`, and may be called again for another session.
Handled<> sign_in(Request& request, const std::string& token, const std::string& id);

/// Where an operation's bytes come from and go.
struct Streams {
  Source input;
  Sink output;
  std::function<void(Stream, std::string_view)> on_output;
  std::function<bool()> cancelled;
};

/// Performs a row of the table as whoever signed in, under all of the server's rules and caps.
Handled<api::Answer> perform(Request& request, std::string_view operation, const Json& arguments,
                             Streams streams = {});

}  // namespace hutch::rest
