#include "front/rest/server.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <csignal>

#include "base/sys/connections.hpp"
#include "front/rest/connection.hpp"

namespace hutch::rest {
namespace {

constexpr std::size_t kMaxClients = 1024;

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

void keep_house(const std::stop_token& stop, Service& service) {
  using namespace std::chrono_literals;
  const Settings& settings = service.settings;
  const auto pause = [](std::chrono::milliseconds idle) {
    return std::clamp<std::chrono::milliseconds>(idle / 4, 100ms, 5min);
  };
  std::mutex mutex;
  std::condition_variable_any waker;
  std::unique_lock lock(mutex);
  for (sys::Instant next_expiry; !stop.stop_requested();) {
    service.registry.tidy();
    if (sys::Clock::now() >= next_expiry) {
      for (const std::string& id : Session::collect(settings.host, settings.idle_expire)
                                       .value_or(std::vector<std::string>())) {
        service.registry.forget(id);
        log_event("expired", {{"session", id}});
      }
      next_expiry = sys::Clock::now() + pause(settings.idle_expire.value_or(1h));
    }
    waker.wait_for(lock, stop, pause(settings.idle_stop), [] { return false; });
  }
}

void accept_clients(Service& service, const Door& door, const sys::Fd& stop,
                    sys::Connections& clients) {
  while (true) {
    std::array waits{pollfd{stop.get(), POLLIN, 0}, pollfd{door.listener.get(), POLLIN, 0}};
    if (poll(waits.data(), waits.size(), -1) > 0 && waits[0].revents != 0) return;
    sys::Fd client(accept4(door.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (!client ||
        clients.try_to_serve(
            client, [&](const sys::Fd& socket) { serve_connection(service, door, socket); }) ||
        door.tls)
      continue;
    http::Stream stream(client.get(), {});
    http::Reader reader(stream);
    Exchange(stream, reader, {})
        .reply(
            refuse(503, ErrorCode::SessionBusy, "the server has 1024 connections already").value());
  }
}

}  // namespace

Result<> serve(Settings settings) {
  sys::raise_descriptor_limit();
  TRY(run_preflight(settings));
  Door door = TRY(Door::open(settings));
  const sys::Fd stop = TRY(listen_for_stop());

  Service service(std::move(settings));
  const std::jthread housekeeper(keep_house, std::ref(service));
  sys::Connections clients(kMaxClients);
  log_event("listening", {{"address", door.address}});
  accept_clients(service, door, stop, clients);

  service.draining = true;
  door.listener.close();
  if (door.hosts.empty()) unlink(door.address.c_str());
  log_event("draining", Json::object());
  clients.await_none(sys::Clock::now() + service.settings.drain);
  service.cancelling = true;
  clients.await_none(sys::Clock::now() + std::chrono::seconds(5));
  return {};
}

}  // namespace hutch::rest
