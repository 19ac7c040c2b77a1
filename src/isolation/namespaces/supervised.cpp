#include "isolation/namespaces/supervised.hpp"

#include <sys/wait.h>

#include <csignal>

#include "base/sys/child.hpp"
#include "policy/units.hpp"

namespace hutch::isolation::namespaces {
namespace {

using Ended = wire::Report::State;

/// What another process needs to go on with an execution. It comes with the channel, and then the
/// open ends of the streams.
struct HandedOver {
  std::string own;
  std::chrono::nanoseconds started{0};
  std::chrono::nanoseconds backstop{0};
  std::string timeout;
  std::string unsent;
  bool closing_input = false;
  bool terminal = false;
  std::vector<std::uint8_t> open_ends;
  Streams::Taken taken{};
  WIRE_FIELDS(own, started, backstop, timeout, unsent, closing_input, terminal, open_ends, taken[0],
              taken[1])
};

}  // namespace

void Supervised::abandon() {
  if (!running_) return;
  // Its cgroup can be removed only once its processes have gone.
  cancel();
  const Receiver ignore = [](Stream, std::string_view) {};
  streams_ = Streams({}, false, {Streams::kAll, Streams::kAll});
  while (running_ && step(sys::kNever, ignore)) {
  }
}

void Supervised::prepare(wire::Start& start, std::optional<std::chrono::milliseconds> timeout) {
  start.timeout = timeout;
  program_ = start.program;
  cwd_ = start.cwd;
  started_ = sys::Clock::now();
}

void Supervised::follow(sys::Socket channel, std::optional<std::chrono::milliseconds> timeout) {
  channel_ = std::move(channel);
  running_ = true;
  streams_.close_far_ends();
  if (!timeout) return;
  set_deadline(started_ + *timeout + kGrace);
  timeout_ = policy::format_duration(*timeout);
}

Result<Handover> Supervised::hand_over() const {
  HandedOver state{own_state(),
                   started_.time_since_epoch(),
                   deadline().time_since_epoch(),
                   timeout_,
                   std::string(streams_.unsent()),
                   streams_.is_closing_input(),
                   streams_.is_terminal()};
  state.taken = streams_.taken();
  Handover handover;
  handover.fds.push_back(TRY(channel_.fd().duplicate()));
  for (std::uint8_t end = 0; end < Streams::kEnds; ++end) {
    if (!streams_.ends()[end]) continue;
    state.open_ends.push_back(end);
    handover.fds.push_back(TRY(streams_.ends()[end].duplicate()));
  }
  handover.state = wire::encode(state);
  return handover;
}

Result<> Supervised::resume(std::string_view state, std::span<sys::Fd> fds) {
  const HandedOver handover = TRY(wire::decode<HandedOver>(state));
  if (fds.size() != 1 + handover.open_ends.size())
    return sys::fail_errno("take over a job", {}, EBADF);
  channel_ = sys::Socket(std::move(fds[0]));
  std::array<sys::Fd, Streams::kEnds> ends;
  for (std::size_t index = 0; index < handover.open_ends.size(); ++index) {
    ends[handover.open_ends[index] % Streams::kEnds] = std::move(fds[1 + index]);
  }
  streams_ = Streams(std::move(ends), handover.terminal, handover.taken);
  streams_.write(handover.unsent);
  if (handover.closing_input && !handover.terminal) streams_.close_input();
  started_ = sys::Instant(handover.started);
  set_deadline(sys::Instant(handover.backstop));
  timeout_ = handover.timeout;
  running_ = true;
  return take_own_state(handover.own);
}

sys::Instant Supervised::deadline() const {
  const sys::Instant backstop = backstop_;
  return backstop == sys::kNever ? backstop : backstop + guest_->time_paused();
}

void Supervised::set_deadline(sys::Instant when) {
  backstop_ = when == sys::kNever ? when : when - guest_->time_paused();
}

void Supervised::add_waits(std::vector<pollfd>& waits) const {
  streams_.add_waits(waits);
  waits.push_back({channel_.get(), POLLIN, 0});
}

Result<bool> Supervised::step(sys::Instant until, const Receiver& receiver) {
  std::vector<pollfd> waits;
  waits.reserve(kWaits);
  add_waits(waits);
  const sys::Instant now = sys::Clock::now();
  const int ready =
      poll(waits.data(), waits.size(), sys::poll_timeout(std::min(until, deadline())));
  if (ready < 0)
    return errno == EINTR ? Result<bool>(false) : sys::fail_errno("wait for a command");
  if (waits.back().revents != 0) return take_message(receiver);
  if (now >= deadline()) {
    sys::signal_pidfd(guest_->init(), SIGKILL);
    overdue_ = true;
    backstop_ = sys::kNever;
  }
  streams_.pump(waits, receiver);
  return false;
}

Result<bool> Supervised::take_report(std::optional<wire::Report> report, const Receiver& receiver) {
  ++reports_;
  // If the sandbox was stopped, all of its processes went with it.
  lost_sandbox_ = !report;
  report_ = std::move(report).value_or(
      wire::Report{.state = overdue_ ? Ended::TimedOut : Ended::Cancelled, .status = SIGKILL});
  findings_.add(report_);
  if (report_.pid > 0) pid_ = report_.pid;
  if (report_.state == Ended::Running) return false;
  running_ = report_.state == Ended::Lingering;
  backstop_ = sys::kNever;
  streams_.drain(receiver);
  if (report_.state == Ended::NotStarted) TRY(explain_failure(receiver));
  return true;
}

Result<> Supervised::explain_failure(const Receiver& receiver) {
  const int number = report_.status;
  const auto because = [&](ErrorCode code, std::string_view operation, std::string_view subject,
                           std::string hint) {
    return sys::Failure(Error{code, sys::fail_errno(operation, subject, number).value().message,
                              std::move(hint), number});
  };
  switch (report_.failed_step) {
    case wire::Report::Step::Execute:
      if (number == E2BIG) {
        return because(ErrorCode::TooLarge, "run", program_,
                       "One argument can have 128KiB, and all of them 2MiB.");
      }
      receiver(Stream::Stderr, sys::fail_errno("run", program_, number).value().message + "\n");
      report_ = {.status = W_EXITCODE(number == ENOENT ? 127 : 126, 0)};
      return {};
    case wire::Report::Step::Directory:
      return because(ErrorCode::InvalidArgument, "start in the directory", cwd_, {});
    case wire::Report::Step::Cgroup:
      return because(ErrorCode::HostNotReady, "put the command in its cgroup", {},
                     "Run `hutch doctor`.");
    case wire::Report::Step::Prepare: break;
  }
  return because(
      ErrorCode::SandboxFailed, "prepare the command's process", {},
      number == EPERM ? "If this host forbids ptrace (Yama), set audit.level = \"minimal\"." : "");
}

Result<bool> Supervised::catch_up(const Receiver& receiver) {
  ask_for_pid();
  const sys::Instant give_up = sys::Clock::now() + kGrace;
  for (const std::uint64_t before = reports_; reports_ == before && sys::Clock::now() < give_up;) {
    if (TRY(step(give_up, receiver))) return true;
  }
  take_counts();
  return false;
}

cgroup::Counts Supervised::take_counts() {
  const cgroup::Counts counts = read_counts();
  if (counts.oom_kills > 0) findings_.add_limit("memory", counts.oom_kills);
  if (counts.refused_forks > 0) findings_.add_limit("pids", counts.refused_forks);
  return counts;
}

Execution::Ending Supervised::finish() {
  const cgroup::Counts counts = take_counts();
  Ending ending{
      .lingers = running_, .lost_sandbox = lost_sandbox_, .delivered = streams_.delivered()};
  RunResult& result = ending.result;
  decide_outcome(result, counts);
  result.leftovers = report_.leftovers;
  result.duration = sys::since(started_);
  result.usage = {counts.cpu.value_or(report_.cpu),
                  counts.peak_memory.value_or(report_.peak_memory)};
  result.blocked = std::exchange(findings_.blocked, {});
  ending.activity = std::exchange(findings_.activity, {});
  return ending;
}

int Supervised::main_exit_code() const {
  const int status = report_.status;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void Supervised::decide_outcome(RunResult& result, const cgroup::Counts& counts) {
  const int status = report_.status;
  if (WIFSIGNALED(status)) result.signal = WTERMSIG(status);
  result.exit_code = main_exit_code();
  result.outcome = result.signal ? Outcome::Signaled : Outcome::Exited;
  if (result.exit_code == 128 + SIGXFSZ) findings_.add_limit("file_size");
  // A shell that ends with 128 + N is passing on how its last command ended.
  if (report_.state == Ended::TimedOut) {
    result.outcome = Outcome::Timeout;
    result.exit_code = 124;
    findings_.add_limit("timeout");
    findings_.blocked.back().target = timeout_;
  } else if (report_.state == Ended::Cancelled) {
    result.outcome = Outcome::Cancelled;
    result.exit_code = 128 + SIGKILL;
  } else if (result.exit_code == 128 + SIGKILL && counts.oom_kills > 0) {
    result.outcome = Outcome::OutOfMemory;
  } else if (report_.main_denied ||
             (findings_.syscall_denied &&
              (result.exit_code == 128 + SIGSYS || result.exit_code == 128 + SIGKILL))) {
    result.outcome = Outcome::SyscallDenied;
    result.exit_code = 128 + SIGSYS;
    if (result.signal) result.signal = SIGSYS;
  }
}

// An init that has stopped reading must not hold up the caller. The backstop deals with it.
void Supervised::order(wire::Order order) const {
  pollfd room{channel_.get(), POLLOUT, 0};
  if (poll(&room, 1, 1000) > 0) (void)channel_.send(wire::encode(order));
}

void Supervised::signal(int number) const { order({wire::Order::Kind::Signal, number}); }

void Supervised::cancel() {
  order({wire::Order::Kind::Cancel});
  set_deadline(std::min(deadline(), sys::Clock::now() + kGrace));
}

}  // namespace hutch::isolation::namespaces
