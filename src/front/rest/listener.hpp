#pragma once

#include "base/http/stream.hpp"
#include "front/rest/settings.hpp"

namespace hutch::rest {

/// The socket that the server listens on.
struct Listener {
  sys::Fd socket;
  std::string address;             ///< A URL or a path, for the log.
  std::vector<std::string> hosts;  ///< What a Host header may say. Empty for a Unix socket.
  http::TlsContext tls;            ///< Null for plain HTTP.

  /// If `settings.listen` has the port 0, it gets the port that the kernel chose.
  static Result<Listener> open(Settings& settings);
};

}  // namespace hutch::rest
