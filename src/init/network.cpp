#include "init/network.hpp"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace hutch::init {
namespace {

template <class Address>
Result<sys::Fd> listen_at(int family, int type, const Address& address, std::string_view name) {
  sys::Fd fd = TRY(sys::Fd::adopt(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                  "make a socket for", name));
  TRY(sys::check(bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
                 "bind", name));
  if (type == SOCK_STREAM) TRY(sys::check(listen(fd.get(), SOMAXCONN), "listen for", name));
  return fd;
}

Result<sys::Fd> listen_on_loopback(int type, std::uint16_t port, std::string_view name) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  return listen_at(AF_INET, type, address, name);
}

Result<> raise_loopback() {
  const sys::Fd fd = TRY(sys::Fd::adopt(socket(AF_INET, SOCK_DGRAM, 0), "bring up loopback"));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return sys::check(ioctl(fd.get(), SIOCSIFFLAGS, &request), "bring up loopback");
}

}  // namespace

Result<Listeners> set_up_network(const wire::Plan& plan) {
  Listeners listeners;
  if (plan.loopback) TRY(raise_loopback());
  if (plan.proxy_port != 0) {
    listeners.proxy = TRY(listen_on_loopback(SOCK_STREAM, plan.proxy_port, "the proxy"));
  }
  if (plan.watch == wire::Watch::Nothing) return listeners;
  if (plan.loopback) {
    listeners.dns = TRY(listen_on_loopback(SOCK_DGRAM, 53, "name lookups"));
  } else {
    const sockaddr_un address{AF_UNIX, "/var/run/nscd/socket"};
    listeners.nscd = TRY(listen_at(AF_UNIX, SOCK_STREAM, address, "name lookups"));
  }
  return listeners;
}

}  // namespace hutch::init
