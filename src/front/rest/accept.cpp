#include "front/rest/accept.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "front/rest/connection.hpp"
#include "service/registry/descriptors.hpp"

namespace hutch::rest {
namespace {

/// Answers a connection that gets no thread. With TLS, it is only closed.
void turn_away(const Listener& listener, const sys::Fd& socket, const Problem& problem) {
  if (listener.tls) return;
  http::Stream stream(socket.get(), {});
  // Closing a socket with unread input would reset it, and the client might not get the answer.
  std::array<char, 16 << 10> ignored;
  if (stream.has_input(sys::Clock::now() + std::chrono::milliseconds(20)))
    (void)stream.read(ignored);
  http::Reader reader(stream);
  Exchange(stream, reader, {}).reply(problem);
}

Handled<> start_serving(Service& service, const Listener& listener, sys::Fd& socket,
                        sys::Connections& threads) {
  const auto client = TRY(service.clients.add(socket.get()));
  const auto serve_client = [&service, &listener, client](const sys::Fd& accepted) {
    serve_connection(service, listener, accepted, client);
    service.clients.remove(client);
  };
  if (threads.try_to_serve(socket, serve_client)) return {};
  service.clients.remove(client);
  return refuse(503, ErrorCode::SessionBusy, "the server cannot start another thread",
                "Try again shortly.");
}

}  // namespace

void accept_clients(Service& service, const Listener& listener, const sys::Fd& stop,
                    sys::Connections& threads) {
  const auto accept_one = [&] {
    return sys::Fd::adopt(accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept");
  };
  // Closing this frees a descriptor with which to tell a client that there are no others.
  sys::Fd spare;
  while (true) {
    if (!spare) spare = stop.duplicate().value_or(sys::Fd());
    std::array waits{pollfd{stop.get(), POLLIN, 0}, pollfd{listener.socket.get(), POLLIN, 0}};
    if (poll(waits.data(), waits.size(), -1) > 0 && waits[0].revents != 0) return;
    Result<sys::Fd> socket = accept_one();
    if (socket) {
      const Handled<> started = start_serving(service, listener, *socket, threads);
      if (!started) turn_away(listener, *socket, started.error());
      continue;
    }
    if (registry::is_descriptor_shortage(socket.error())) {
      if (service.clients.drop_one()) continue;
      spare.close();
      socket = accept_one();
      if (socket) turn_away(listener, *socket, registry::descriptor_shortage());
    }
    if (!socket) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace hutch::rest
