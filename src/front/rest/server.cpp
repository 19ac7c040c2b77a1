#include "front/rest/server.hpp"

#include <sys/signalfd.h>

#include <csignal>

#include "front/rest/accept.hpp"
#include "front/rest/upkeep.hpp"

namespace hutch::rest {
namespace {

Result<> run_preflight(const Settings& settings, const registry::Directory& directory) {
  for (const Check& check : doctor(settings.host)) {
    // A server's sessions never work in a directory of the host.
    if (!check.ok && check.name != "workspace")
      return sys::fail(ErrorCode::HostNotReady, "this host cannot sandbox: " + check.detail,
                       check.fix);
  }
  return TRY(Session::temporary(settings.host, directory.find("")->ceiling)).start();
}

Result<sys::Fd> listen_for(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return sys::Fd::adopt(signalfd(-1, &signals, SFD_CLOEXEC), "listen for signals");
}

}  // namespace

Result<> serve(Settings settings, std::span<const FrontMaker> makers) {
  sys::raise_descriptor_limit();
  const sys::Fd hangups = TRY(listen_for({SIGHUP}));
  std::shared_ptr<const registry::Directory> directory = TRY(settings.read_directory());
  TRY(run_preflight(settings, *directory));
  Listener listener = TRY(Listener::open(settings));
  const sys::Fd stop = TRY(listen_for({SIGTERM, SIGINT}));

  Service service(std::move(settings), std::move(directory));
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
  // `Clients` enforces the cap. This leaves room for threads that are just ending.
  sys::Connections threads(2 * Clients::kMaxConnections);
  log_event("listening", {{"address", listener.address}});
  if (const std::size_t count = service.registry.take_over(); count > 0)
    log_event("took_over", {{"sessions", count}});
  std::jthread upkeep(keep_up, std::ref(service), std::cref(hangups));
  accept_clients(service, listener, stop, threads);

  service.draining = true;
  stop_listening();
  log_event("draining", Json::object());
  const sys::Instant drained = sys::Clock::now() + service.settings.drain;
  upkeep = {};
  service.registry.close_pool();
  threads.await_none(drained);
  service.cancelling = true;
  threads.await_none(sys::Clock::now() + std::chrono::seconds(5));
  return {};
}

}  // namespace hutch::rest
