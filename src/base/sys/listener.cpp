#include "base/sys/listener.hpp"

#include <netinet/in.h>

namespace hutch::sys {

Result<Fd> listen_at(const sockaddr* address, socklen_t size, int type, std::string_view name) {
  Fd fd = TRY(Fd::adopt(socket(address->sa_family, type | SOCK_CLOEXEC, 0), "listen on", name));
  const bool datagrams = (type & ~SOCK_NONBLOCK) == SOCK_DGRAM;
  if (address->sa_family == AF_UNIX) {
    // The file takes this mode, so nobody else can connect even for a moment.
    TRY(check(fchmod(fd.get(), 0600), "listen on", name));
  } else if (!datagrams) {
    const int on = 1;
    TRY(check(setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "listen on", name));
  }
  TRY(check(bind(fd.get(), address, size), "listen on", name));
  if (!datagrams) TRY(check(listen(fd.get(), SOMAXCONN), "listen on", name));
  return fd;
}

Result<Fd> listen_on_loopback(std::uint16_t port, int type, std::string_view name) {
  return listen_at(sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}, type, name);
}

Result<std::uint16_t> port_of(const Fd& socket) {
  // Both families keep the port in the same place.
  sockaddr_in6 bound{};
  socklen_t size = sizeof bound;
  TRY(check(getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size), "find a port"));
  return ntohs(bound.sin6_port);
}

}  // namespace hutch::sys
