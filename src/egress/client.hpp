#pragma once

#include "base/sys/pacer.hpp"
#include "egress/dial.hpp"
#include "egress/gate.hpp"
#include "egress/owner.hpp"
#include "egress/tls.hpp"

namespace hutch::egress {

/// What the connections share. All of it is thread-safe.
struct Proxy {
  Owner owner;
  Gate gate;
  Dialer dialer;
  Authority authority;
  Trust trust;
  sys::Pacer pacer;
};

/// Serves one connection from the sandbox, to its end.
void serve_client(Proxy& proxy, const sys::Fd& socket);

/// A whole response of the proxy's own, after which it closes the connection.
std::string last_reply(int status, const std::string& reason);

}  // namespace hutch::egress
