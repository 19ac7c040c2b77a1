#pragma once

#include "front/rest/routes.hpp"

namespace hutch::rest {

/// The socket that it listens on, and how requests there are to be doubted.
struct Door {
  sys::Fd listener;
  std::string address;             ///< As a URL or a path, for the log.
  std::vector<std::string> hosts;  ///< What a Host header may say. Empty for a Unix socket.
  http::TlsContext tls;

  static Result<Door> open(const Settings& settings);
};

/// Serves one client's requests until it leaves.
void serve_connection(Service& service, const Door& door, const sys::Fd& socket);

}  // namespace hutch::rest
