#include "front/rest/server.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <csignal>

#include "base/sys/connections.hpp"
#include "front/rest/connection.hpp"
#include "service/registry/descriptors.hpp"

namespace hutch::rest {
namespace {

Result<> run_preflight(const Settings& settings) {
  for (const Check& check : doctor(settings.host)) {
    // A server's sessions never work in a directory of the host.
    if (!check.ok && check.name != "workspace")
      return sys::fail(ErrorCode::HostNotReady, "this host cannot sandbox: " + check.detail,
                       check.fix);
  }
  return TRY(Session::temporary(settings.host, settings.ceiling)).start();
}

Result<sys::Fd> listen_for_stop() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return sys::Fd::adopt(signalfd(-1, &signals, SFD_CLOEXEC), "listen for signals");
}

void tidy_idle_sessions(const std::stop_token& stop, Service& service) {
  using namespace std::chrono_literals;
  const Settings& settings = service.settings;
  const auto pause = [](std::chrono::milliseconds idle) {
    return std::clamp<std::chrono::milliseconds>(idle / 4, 100ms, 5min);
  };
  std::mutex mutex;
  std::condition_variable_any waker;
  std::unique_lock lock(mutex);
  for (sys::Instant next_expiry; !stop.stop_requested();) {
    service.registry.close_idle(settings.idle_stop);
    if (sys::Clock::now() >= next_expiry) {
      for (const std::string& id : Session::collect(settings.host, settings.idle_expire)
                                       .value_or(std::vector<std::string>())) {
        service.registry.close(id);
        log_event("expired", {{"session", id}});
      }
      next_expiry = sys::Clock::now() + pause(settings.idle_expire.value_or(1h));
    }
    waker.wait_for(lock, stop, pause(settings.idle_stop), [] { return false; });
  }
}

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

}  // namespace

Result<> serve(Settings settings) {
  sys::raise_descriptor_limit();
  TRY(run_preflight(settings));
  Listener listener = TRY(Listener::open(settings));
  const sys::Fd stop = TRY(listen_for_stop());

  Service service(std::move(settings));
  const auto stop_listening = [&] {
    listener.socket.close();
    if (listener.hosts.empty()) unlink(listener.address.c_str());
  };
  TRY(service.registry.start_pool().or_else([&](const Error&) { stop_listening(); }));
  const std::jthread tidier(tidy_idle_sessions, std::ref(service));
  // `Clients` enforces the cap. This leaves room for threads that are just ending.
  sys::Connections threads(2 * Clients::kMaxConnections);
  log_event("listening", {{"address", listener.address}});
  accept_clients(service, listener, stop, threads);

  service.draining = true;
  stop_listening();
  log_event("draining", Json::object());
  const sys::Instant drained = sys::Clock::now() + service.settings.drain;
  service.registry.close_pool();
  threads.await_none(drained);
  service.cancelling = true;
  threads.await_none(sys::Clock::now() + std::chrono::seconds(5));
  return {};
}

}  // namespace hutch::rest
