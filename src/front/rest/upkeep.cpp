#include "front/rest/upkeep.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>

namespace hutch::rest {
namespace {

using namespace std::chrono_literals;

void reload(Service& service) {
  Result<std::shared_ptr<const registry::Directory>> directory = service.settings.read_directory();
  service.metrics.count_reload(directory.has_value());
  if (!directory) {
    return log_event("reload_failed",
                     {{"message", directory.error().message}, {"hint", directory.error().hint}});
  }
  const std::size_t tenants = (*directory)->tenants().size() - 1;
  service.registry.reload(*std::move(directory));
  log_event("reloaded", {{"tenants", tenants}});
}

void expire_sessions(Service& service) {
  const Settings& settings = service.settings;
  for (const std::string& id :
       Session::collect(settings.host, settings.idle_expire).value_or(std::vector<std::string>())) {
    service.registry.close(id);
    log_event("expired", {{"session", id}});
  }
}

/// How often to look for what has been idle for this long.
std::chrono::milliseconds pause_for(std::chrono::milliseconds idle) {
  return std::clamp<std::chrono::milliseconds>(idle / 4, 100ms, 5min);
}

}  // namespace

void keep_up(const std::stop_token& stop, Service& service, const sys::Fd& hangups) {
  const Settings& settings = service.settings;
  sys::Instant next_idle_check;
  sys::Instant next_expiry;
  sys::Instant next_measurement;
  const std::stop_callback wake(stop, [self = pthread_self()] { pthread_kill(self, SIGHUP); });
  while (true) {
    pollfd wait{hangups.get(), POLLIN, 0};
    poll(&wait, 1, sys::poll_timeout(std::min({next_idle_check, next_expiry, next_measurement})));
    if (stop.stop_requested()) return;
    if (signalfd_siginfo signal{}; wait.revents != 0 && read(wait.fd, &signal, sizeof signal) > 0)
      reload(service);
    if (sys::Clock::now() >= next_idle_check) {
      service.registry.close_idle();
      next_idle_check = sys::Clock::now() + pause_for(settings.caps.idle_stop);
    }
    if (sys::Clock::now() >= next_expiry) {
      expire_sessions(service);
      next_expiry = sys::Clock::now() + pause_for(settings.idle_expire.value_or(1h));
    }
    if (const sys::Instant began = sys::Clock::now(); began >= next_measurement) {
      service.registry.watch_disks(began + 1s);
      // Measuring takes a tenth of one CPU at most.
      next_measurement =
          began + std::max<sys::Clock::duration>(1s, 10 * (sys::Clock::now() - began));
    }
  }
}

}  // namespace hutch::rest
