#include "isolation/namespaces/execution.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "policy/units.hpp"

namespace hutch::sandbox {
namespace {

using namespace std::chrono_literals;
using Ended = wire::Report::State;

/// Init enforces timeouts, but the host does not rely on it: this much later it ends the sandbox.
constexpr auto kGrace = 10s;

/// A cgroup's peak cannot be reset, so it is used again only if that peak is negligible.
constexpr std::uint64_t kReusablePeak = 4 << 20;

}  // namespace

Execution::~Execution() {
  if (getpid() != maker_) release();
  if (!running_) return;
  // Its cgroup can be removed only once its processes have gone.
  cancel();
  const Streams::Receiver ignore = [](Stream, std::string_view) {};
  streams_ = {};
  while (running_ && step(sys::kNever, ignore)) {
  }
}

Result<> Execution::start(const Command& command,
                          std::optional<std::chrono::milliseconds> timeout) {
  wire::Start start = TRY(make_start(command, *rules_, access_->files()));
  leaf_.emplace(TRY(access_->take_leaf()));
  start.cgroup = leaf_->name();
  start.unified = access_->description().unified;
  start.timeout = timeout;
  program_ = start.program;
  cwd_ = start.cwd;

  const std::array<int, 3> standard = TRY(streams_.open(command, *access_));
  std::vector<int> fds = leaf_->descriptors();
  fds.insert(fds.begin(), standard.begin(), standard.end());
  started_ = sys::Clock::now();
  channel_ =
      TRY(wire::request(access_->control(), wire::Request(std::move(start)), std::move(fds)));
  running_ = true;
  streams_.close_far_ends();
  if (access_->has_many_commands()) leaf_->park();
  if (timeout) {
    backstop_ = started_ + *timeout + kGrace;
    timeout_ = policy::format_duration(*timeout);
  }
  return {};
}

Handover Execution::hand_over(std::vector<int>& fds) const {
  Handover handover{cgroup(),
                    started_.time_since_epoch(),
                    backstop_.load().time_since_epoch(),
                    timeout_,
                    std::string(streams_.unsent()),
                    streams_.is_closing_input(),
                    streams_.is_terminal()};
  fds.push_back(channel_.get());
  for (std::uint8_t end = 0; end < Streams::kEnds; ++end) {
    if (!streams_.ends()[end]) continue;
    handover.open_ends.push_back(end);
    fds.push_back(streams_.ends()[end].get());
  }
  return handover;
}

void Execution::release() {
  running_ = false;
  if (leaf_) leaf_->release();
}

Result<> Execution::resume(const Handover& handover, std::span<sys::Fd> fds) {
  if (fds.size() != 1 + handover.open_ends.size())
    return sys::fail_errno("take over a job", {}, EBADF);
  leaf_.emplace(
      TRY(cgroup::Leaf::open(access_->cgroups(), access_->description().unified, handover.cgroup)));
  leaf_->take_counts();
  channel_ = sys::Socket(std::move(fds[0]));
  std::array<sys::Fd, Streams::kEnds> ends;
  for (std::size_t index = 0; index < handover.open_ends.size(); ++index) {
    ends[handover.open_ends[index] % Streams::kEnds] = std::move(fds[1 + index]);
  }
  streams_ = Streams(std::move(ends), handover.terminal);
  streams_.write(handover.unsent);
  if (handover.closing_input && !handover.terminal) streams_.close_input();
  started_ = sys::Instant(handover.started);
  backstop_ = sys::Instant(handover.backstop);
  timeout_ = handover.timeout;
  running_ = true;
  return {};
}

void Execution::add_waits(std::vector<pollfd>& waits) const {
  streams_.add_waits(waits);
  waits.push_back({channel_.get(), POLLIN, 0});
}

Result<bool> Execution::step(sys::Instant until, const Streams::Receiver& receiver) {
  std::vector<pollfd> waits;
  waits.reserve(kWaits);
  add_waits(waits);
  const sys::Instant now = sys::Clock::now();
  const int ready =
      poll(waits.data(), waits.size(), sys::poll_timeout(std::min(until, deadline())));
  if (ready < 0)
    return errno == EINTR ? Result<bool>(false) : sys::fail_errno("wait for a command");
  if (waits.back().revents != 0) return take_report(receiver);
  if (now >= deadline()) {
    sys::signal_pidfd(access_->init(), SIGKILL);
    overdue_ = true;
    backstop_ = sys::kNever;
  }
  streams_.pump(waits, receiver);
  return false;
}

Result<bool> Execution::take_report(const Streams::Receiver& receiver) {
  auto received = wire::receive<wire::Report>(channel_, "the sandbox");
  ++reports_;
  if (!received && received.error().system_error != EPIPE) {
    running_ = false;
    return sys::Failure(received.error());
  }
  // If the sandbox was stopped, all of its processes went with it.
  report_ = received ? std::move(received->message)
                     : wire::Report{.state = overdue_ ? Ended::TimedOut : Ended::Cancelled,
                                    .status = SIGKILL};
  findings_.add(report_);
  if (report_.state == Ended::Running) return false;
  running_ = report_.state == Ended::Lingering;
  backstop_ = sys::kNever;
  streams_.drain(receiver);
  if (report_.state == Ended::NotStarted) TRY(explain_failure(receiver));
  return true;
}

Result<> Execution::explain_failure(const Streams::Receiver& receiver) {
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

Result<bool> Execution::catch_up(const Streams::Receiver& receiver) {
  order({wire::Order::Kind::Report});
  const sys::Instant give_up = sys::Clock::now() + kGrace;
  for (const std::uint64_t before = reports_; reports_ == before && sys::Clock::now() < give_up;) {
    if (TRY(step(give_up, receiver))) return true;
  }
  if (leaf_) findings_.add(leaf_->take_counts());
  return false;
}

Execution::Ending Execution::finish() {
  const cgroup::Counts counts = leaf_ ? leaf_->take_counts() : cgroup::Counts();
  findings_.add(counts);
  Ending ending{.lingers = running_};
  RunResult& result = ending.result;
  decide_outcome(result, counts);
  result.leftovers = report_.leftovers;
  result.duration = sys::since(started_);
  result.usage = {counts.cpu.value_or(report_.cpu),
                  counts.peak_memory.value_or(report_.peak_memory)};
  if (leaf_ && rules_->policy().audit.level == AuditLevel::Full)
    result.usage.peak_processes = leaf_->peak_processes();
  result.blocked = std::exchange(findings_.blocked, {});
  ending.activity = std::exchange(findings_.activity, {});
  if (running_ || !leaf_) return ending;
  if (report_.state == Ended::Ended && report_.leftovers == 0 &&
      counts.peak_memory <= kReusablePeak && !leaf_->is_parked()) {
    access_->keep_leaf(*std::move(leaf_));
  }
  leaf_.reset();
  return ending;
}

void Execution::decide_outcome(RunResult& result, const cgroup::Counts& counts) {
  const int status = report_.status;
  if (WIFSIGNALED(status)) result.signal = WTERMSIG(status);
  result.exit_code = result.signal ? 128 + *result.signal : WEXITSTATUS(status);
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

void Execution::order(wire::Order order) const { (void)channel_.send(wire::encode(order)); }

void Execution::signal(int number) const { order({wire::Order::Kind::Signal, number}); }

void Execution::cancel() {
  order({wire::Order::Kind::Cancel});
  backstop_ = std::min(deadline(), sys::Clock::now() + kGrace);
}

}  // namespace hutch::sandbox
