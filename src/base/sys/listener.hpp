#pragma once

#include <sys/socket.h>

#include "base/sys/fd.hpp"

namespace hutch::sys {

/// A socket of `type` that is bound to `address`, and listens unless it is for datagrams. A Unix
/// socket's file is for its owner alone.
Result<Fd> listen_at(const sockaddr* address, socklen_t size, int type, std::string_view name);

template <class Address>
Result<Fd> listen_at(const Address& address, int type, std::string_view name) {
  return listen_at(reinterpret_cast<const sockaddr*>(&address), sizeof address, type, name);
}

/// At 127.0.0.1. With port 0 the kernel picks one.
Result<Fd> listen_on_loopback(std::uint16_t port, int type, std::string_view name);

Result<std::uint16_t> port_of(const Fd& socket);

}  // namespace hutch::sys
