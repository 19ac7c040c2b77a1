#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "base/sys/connections.hpp"
#include "egress/client.hpp"
#include "egress/confine.hpp"
#include "egress/key_store.hpp"
#include "policy/stored.hpp"

namespace hutch::egress {
namespace {

constexpr std::size_t kMaxConnections = 128;

Result<> prepare(Proxy& proxy) {
  TRY(proxy.dialer.configure());
  TRY(proxy.trust.load());
  TRY(proxy.authority.generate());
  return confine();
}

Result<wire::Authorities> set_rules(Proxy& proxy, const wire::SetRules& order) {
  proxy.gate.set_rules(TRY(policy::from_stored(order.toml)).network);
  proxy.pacer.set_share(order.millicores);
  const std::string pem = proxy.authority.pem() + proxy.trust.pem();
  return wire::Authorities{pem, java_key_store(pem)};
}

/// Returns when the owner has no more orders.
void serve(Proxy& proxy, const sys::Socket& orders, sys::Connections& clients) {
  const Result<> prepared = prepare(proxy);
  sys::Fd listener;
  while (true) {
    std::array waits{pollfd{orders.get(), POLLIN, 0}, pollfd{listener.get(), POLLIN, 0}};
    if (poll(waits.data(), waits.size(), -1) < 0) continue;
    if (waits[0].revents == 0) {
      proxy.pacer.pace();
      sys::Fd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!client ||
          clients.try_to_serve(client, [&](const sys::Fd& socket) { serve_client(proxy, socket); }))
        continue;
      (void)http::Stream(client.get(), {})
          .write(last_reply(503, "The proxy has 128 connections open already."));
      continue;
    }
    auto order = wire::receive<wire::ProxyOrder>(orders, "the owner");
    if (!order || order->fds.empty()) return;
    const sys::Socket asker(std::move(order->fds[0]));
    if (const auto* rules = std::get_if<wire::SetRules>(&order->message)) {
      (void)wire::reply(asker, prepared.and_then([&] { return set_rules(proxy, *rules); }));
    } else {
      if (prepared) listener = std::move(order->fds.back());
      (void)wire::reply(asker, prepared.map([] { return wire::Done{}; }));
    }
  }
}

}  // namespace
}  // namespace hutch::egress

int main() {
  using namespace hutch;
  const sys::Socket orders{sys::Fd(wire::kProxyOrdersFd)};
  if (!orders.fd().status()) {
    (void)sys::write_all(STDERR_FILENO, "hutch-proxy is started by hutch, not by hand\n", {});
    return 125;
  }
  std::signal(SIGPIPE, SIG_IGN);
  egress::Proxy proxy{egress::Owner(sys::Socket(sys::Fd(wire::kProxyQuestionsFd)))};
  sys::Connections clients(egress::kMaxConnections);
  egress::serve(proxy, orders, clients);
  // Each connection gets a moment to be logged.
  clients.shut_down(SHUT_RDWR);
  clients.await_none(sys::Clock::now() + std::chrono::milliseconds(400));
  _exit(0);
}
