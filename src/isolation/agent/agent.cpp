#include "isolation/agent/agent.hpp"

#include <sys/resource.h>
#include <sys/socket.h>

#include <thread>

#include "base/sys/text.hpp"
#include "isolation/agent/file_service.hpp"
#include "isolation/agent/system.hpp"

namespace hutch::isolation::vm {
namespace {

void say_done(const sys::Socket& client, const Result<>& result) {
  (void)wire::reply(client, result.map([] { return wire::Done{}; }));
}

}  // namespace

Agent::Agent(sys::Fd link)
    : tunnel_(std::move(link), Tunnel::Side::Guest, std::bind_front(&Agent::accept, this)) {}

Result<> Agent::serve() {
  enum Source { kDeath, kProxy, kPauser, kWaking, kTasks };
  std::vector<pollfd> waits;
  while (true) {
    waits.clear();
    for (const int fd : {sandbox_.guest ? sandbox_.guest->death() : -1, proxy_listener_.get(),
                         pauser_.get(), pauser_ ? sandbox_.machine->waking() : -1})
      waits.push_back({fd, POLLIN, 0});
    for (const Task& task : tasks_) task.add_waits(waits);
    tunnel_.add_waits(waits);
    TRY(sys::check(sys::retry([&] { return poll(waits.data(), waits.size(), -1); }), "wait"));

    if (waits[kDeath].revents != 0) return sys::fail(ErrorCode::SandboxFailed, "init has died");
    if (waits[kProxy].revents != 0) pass_connection_to_proxy();
    if (waits[kPauser].revents != 0 || waits[kWaking].revents != 0) end_pause();
    std::span<const pollfd> rest = std::span(waits).subspan(kTasks);
    for (Task& task : tasks_) {
      task.advance(rest, tunnel_);
      rest = rest.subspan(Task::kWaits);
    }
    TRY(tunnel_.advance(rest));
    tasks_.remove_if(std::mem_fn(&Task::is_over));
  }
}

std::vector<Tunnel::End> Agent::accept(const Tunnel::Opening& opening, Tunnel::Id first) {
  Result<std::pair<sys::Socket, sys::Socket>> pair = sys::Socket::pair();
  if (!pair) return {};
  Asked asked{std::move(pair->first), opening, first};
  asked.ends.push_back({pair->second.fd().duplicate().value_or(sys::Fd())});
  const Result<Request> request = wire::decode<Request>(opening.request);
  // The first request, and no other, is the one to boot.
  if (!request || std::holds_alternative<Boot>(*request) == (sandbox_.guest != nullptr)) {
    say_done(asked.client, wire::too_old());
  } else {
    std::visit([&](const auto& known) { handle(known, asked); }, *request);
  }
  return std::move(asked.ends);
}

void Agent::handle(const Boot& request, Asked& asked) {
  say_done(asked.client, [&]() -> Result<> {
    TRY(add_entropy(request.entropy));
    sandbox_ = TRY(Sandbox::start(request));
    proxy_listener_ = sandbox_.machine->take_proxy_listener();
    // Busy commands must not hold up their own output. The sandbox exists, so it is not affected.
    return sys::check(setpriority(PRIO_PROCESS, 0, -20), "raise the agent's priority");
  }());
}

void Agent::handle(const SetClock& request, Asked& /*asked*/) { set_clock(request.time); }

void Agent::handle(const Run& request, Asked& asked) {
  correct_clock(request.time);
  // This thread is also the one that empties the socket.
  (void)sys::set_nonblocking(asked.client.fd());
  Task& task = tasks_.emplace_back(*sandbox_.guest, std::move(asked.client), asked.first);
  for (Tunnel::End& end : task.start(request, asked.opening.ways))
    asked.ends.push_back(std::move(end));
}

void Agent::handle(const Connect& request, Asked& asked) const {
  // Everything else waits meanwhile, but only for a server whose backlog is full.
  Result<sys::Fd> connection = sandbox_.guest->connect(request.port, std::chrono::seconds(1));
  say_done(asked.client, connection.map([](const sys::Fd&) {}));
  if (connection) asked.ends.push_back({*std::move(connection)});
}

void Agent::handle(const Pause& request, Asked& asked) {
  end_pause();
  std::vector<std::string> untimed;
  for (const Task& task : tasks_) {
    if (sys::contains(request.untimed, task.hosts_name())) untimed.push_back(task.cgroup());
  }
  const Result<> paused = sandbox_.machine->pause(std::move(untimed));
  say_done(asked.client, paused);
  if (paused) pauser_ = std::move(asked.client);
}

void Agent::end_pause() {
  sandbox_.machine->resume();
  pauser_ = {};
}

void Agent::handle(const SetLimits& request, Asked& asked) {
  sandbox_.limits.pids = request.pids;
  sandbox_.limits.cpus = request.cpus;
  say_done(asked.client, sandbox_.machine->set_limits(sandbox_.limits));
}

void Agent::handle(const CountProcesses& /*request*/, Asked& asked) const {
  const auto processes = [](const Consumption& used) { return used.processes; };
  (void)wire::reply(asked.client, sandbox_.machine->consumption().map(processes));
}

void Agent::handle(const FileCall& request, Asked& asked) const {
  const Files& files = sandbox_.guest->files();
  // This one comes with every command, and takes less time than a thread does.
  if (request.kind == FileCall::Kind::IsNearlyFull)
    return serve_file_call(files, request, asked.client);
  std::thread([&files, request, client = std::move(asked.client)] {
    serve_file_call(files, request, client);
  }).detach();
}

void Agent::pass_connection_to_proxy() {
  std::vector<sys::Fd> connection;
  if (connection.emplace_back(accept4(proxy_listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)))
    (void)tunnel_.open({{Tunnel::Way::Stream}}, std::move(connection));
}

}  // namespace hutch::isolation::vm
