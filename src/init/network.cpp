#include "init/network.hpp"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "base/sys/listener.hpp"

namespace hutch::init {
namespace {

Result<> raise_loopback() {
  const sys::Fd fd = TRY(sys::Fd::adopt(socket(AF_INET, SOCK_DGRAM, 0), "bring up loopback"));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return sys::check(ioctl(fd.get(), SIOCSIFFLAGS, &request), "bring up loopback");
}

}  // namespace

Result<Listeners> set_up_network(const wire::Plan& plan) {
  constexpr int kStream = SOCK_STREAM | SOCK_NONBLOCK;
  Listeners listeners;
  if (plan.loopback) TRY(raise_loopback());
  if (plan.proxy_port != 0) {
    listeners.proxy = TRY(sys::listen_on_loopback(plan.proxy_port, kStream, "the proxy's port"));
  }
  if (plan.watch == wire::Watch::Nothing) return listeners;
  if (plan.loopback) {
    listeners.dns =
        TRY(sys::listen_on_loopback(53, SOCK_DGRAM | SOCK_NONBLOCK, "the port for name lookups"));
  } else if (!plan.root_inside) {
    const sockaddr_un address{AF_UNIX, "/var/run/nscd/socket"};
    listeners.nscd = TRY(sys::listen_at(address, kStream, "the socket for name lookups"));
  }
  return listeners;
}

}  // namespace hutch::init
