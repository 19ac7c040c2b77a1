#include "init/supervisor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "init/spawn.hpp"

namespace hutch::init {
namespace {

Result<sys::Fd> listen_for_children() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  TRY(sys::check(sigprocmask(SIG_BLOCK, &signals, nullptr), "block SIGCHLD"));
  return sys::Fd::adopt(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "listen for SIGCHLD");
}

void open_socket(const wire::OpenSocket& request, const sys::Socket& asker) {
  const Result<sys::Fd> made = sys::Fd::adopt(
      socket(request.ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
  const std::array fds{made ? made->get() : -1};
  (void)wire::reply(asker, made.map([](const sys::Fd&) { return wire::Done{}; }), fds);
}

}  // namespace

Supervisor::Supervisor(const sys::Socket& control, const wire::Plan& plan, sys::Fd owner,
                       sys::Fd denials, Listeners listeners, CgroupLinks links)
    : control_(control),
      plan_(plan),
      owner_(std::move(owner)),
      denials_(std::move(denials)),
      listeners_(std::move(listeners)),
      links_(std::move(links)) {}

Result<> Supervisor::run() {
  const sys::Fd children = TRY(listen_for_children());
  // When the host replaces a file that is mounted on, the kernel drops the mount. A protected file
  // would then be open to commands. This file signals any change to the mounts.
  const sys::Fd mounts =
      plan_.needs_mounts ? TRY(sys::Fd::open("/proc/self/mountinfo", O_RDONLY)) : sys::Fd();
  enum Source { kOwner, kControl, kChildren, kDenials, kDns, kNscd, kMounts, kPause, kChannels };
  std::vector<pollfd> sources;
  while (true) {
    pacer_.pace();
    sources.clear();
    for (const int fd : {owner_.get(), control_.get(), children.get(), denials_.get(),
                         listeners_.dns.get(), listeners_.nscd.get()}) {
      sources.push_back({fd, POLLIN, 0});
    }
    sources.push_back({mounts.get(), POLLPRI, 0});
    sources.push_back({pause_ ? pause_->channel() : -1, POLLIN, 0});
    sys::Instant deadline = sys::kNever;
    for (const Command& command : commands_) {
      sources.push_back({command.channel(), POLLIN, 0});
      deadline = std::min(deadline, command.deadline());
    }
    TRY(sys::check(sys::retry([&] {
                     return poll(sources.data(), sources.size(), sys::poll_timeout(deadline));
                   }),
                   "wait for commands"));
    const auto ready = [&](std::size_t source) { return sources[source].revents != 0; };

    if (ready(kPause)) pause_.reset();
    std::size_t channel = kChannels;
    for (Command& command : commands_) {
      if (ready(channel++) && command.take_order()) pause_.reset();
    }
    if (ready(kOwner) || ready(kMounts) || (ready(kControl) && !take_request())) return {};
    if (ready(kDenials)) take_notice();
    if (ready(kDns)) lookups_.answer_dns(listeners_.dns);
    if (ready(kNscd)) lookups_.answer_nscd(listeners_.nscd);

    signalfd_siginfo ignored{};
    const bool alone =
        ready(kChildren) && read(children.get(), &ignored, sizeof ignored) > 0 && !reap();
    const sys::Instant now = sys::Clock::now();
    for (Command& command : commands_) {
      if (someone_ended_ || command.deadline() <= now) command.advance(alone);
    }
    someone_ended_ = false;
    const std::size_t ended = commands_.remove_if([&](const Command& command) {
      if (command.is_over()) links_.remove(command.cgroup());
      return command.is_over();
    });
    if (ended > 0 && plan_.monitor_nodes > 0) return {};
    if (pause_ && !pause_->allow_for_kills()) pause_.reset();
  }
}

bool Supervisor::take_request() {
  auto known = wire::receive_request<wire::Request>(control_);
  if (!known) return known.error().system_error == EMFILE;
  std::optional<wire::Received<wire::Request>>& received = *known;
  if (!received) return true;
  if (const auto* share = std::get_if<wire::SetShare>(&received->message)) {
    pacer_.set_share(share->millicores);
    return true;
  }
  if (received->fds.empty()) return false;
  // A command that was born frozen would hold init up, which waits until it has called exec.
  pause_.reset();
  if (const auto* request = std::get_if<wire::Start>(&received->message)) {
    start(*request, received->fds);
  } else if (auto* pause = std::get_if<wire::Pause>(&received->message)) {
    if (!pause_.emplace(std::move(*pause), received->fds, commands_).begin()) pause_.reset();
  } else {
    open_socket(std::get<wire::OpenSocket>(received->message),
                sys::Socket(std::move(received->fds[0])));
  }
  return true;
}

void Supervisor::take_notice() {
  seccomp_notif notice{};
  if (ioctl(denials_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0) return;
  if (observer_.let_run(denials_, notice)) return;
  const Thread thread(static_cast<pid_t>(notice.pid));
  const Answer answer = answer_denial(thread, notice.data, commands_, trusted_, plan_.denial_kills);
  const auto* open = std::get_if<PlainOpen>(&answer);
  if (open != nullptr && tracer_.replace_call(thread.id(), *open)) return;
  seccomp_notif_resp reply{.id = notice.id,
                           .error = open != nullptr ? -ENOSYS : -std::get<int>(answer)};
  ioctl(denials_.get(), SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

void Supervisor::start(const wire::Start& start, std::vector<sys::Fd>& fds) {
  // With no listener, only the tracer hears of denied calls.
  const bool traced = (plan_.watch != wire::Watch::Nothing && !plan_.debugging) || !denials_;
  links_.add(start.cgroup);
  const auto main = spawn(start, fds, traced, trusted_);
  if (!main) {
    links_.remove(start.cgroup);
    const wire::Report report{.state = wire::Report::State::NotStarted,
                              .failed_step = main.error().step,
                              .status = main.error().error};
    (void)sys::Socket(std::move(fds[wire::Start::kChannel])).send(wire::encode(report));
    return;
  }
  Command& command = commands_.emplace_back(start, fds, *main);
  fds.clear();
  if (plan_.watch == wire::Watch::Everything && !plan_.root_inside) {
    command.note(wire::Observation::Kind::Run, start.program);
  }
  if (traced) tracer_.seize(*main);
}

bool Supervisor::reap() {
  // Busy tracees must not keep init from its deadlines, so it comes back for the rest.
  constexpr int kBatch = 64;
  for (int taken = 0; taken < kBatch; ++taken) {
    int status = 0;
    rusage usage{};
    const pid_t pid = wait4(-1, &status, __WALL | WNOHANG, &usage);
    if (pid <= 0) return pid == 0;
    if (WIFSTOPPED(status)) {
      tracer_.resume(pid, status);
      continue;
    }
    someone_ended_ = true;
    observer_.thread_ended(pid);
    tracer_.thread_ended(pid);
    const auto command = std::ranges::find(commands_, pid, &Command::main);
    if (command != commands_.end()) command->main_ended(status, usage);
  }
  kill(getpid(), SIGCHLD);
  return true;
}

}  // namespace hutch::init
