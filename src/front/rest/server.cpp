#include "front/rest/server.hpp"

#include <sys/signalfd.h>

#include <csignal>

#include "front/rest/accept.hpp"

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

}  // namespace

Result<> serve(Settings settings, std::span<const FrontMaker> makers) {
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
  std::vector<std::unique_ptr<Front>> fronts;
  for (const FrontMaker& make : makers) {
    Result<std::unique_ptr<Front>> front = make(service);
    if (!front) stop_listening();
    fronts.push_back(TRY(std::move(front)));
    if (fronts.back()) service.fronts.push_back(fronts.back().get());
  }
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
