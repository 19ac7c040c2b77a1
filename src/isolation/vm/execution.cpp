#include "isolation/vm/execution.hpp"

#include "base/sys/random.hpp"
#include "isolation/namespaces/request.hpp"
#include "isolation/paths.hpp"
#include "isolation/vm/distrust.hpp"

namespace hutch::isolation::vm {
namespace {

using Reported = wire::Report::State;

/// More than all the pipes and windows between a command and the host can hold.
constexpr std::uint64_t kMostOnItsWay = 8 << 20;

/// The two reports that end a command, and answers to the process that handed it over.
constexpr std::uint64_t kUnaskedReports = 8;

/// How long a relay whose guest has died gets to end by itself.
constexpr std::chrono::milliseconds kFarewell{500};

}  // namespace

Result<> Execution::start(const Command& command,
                          std::optional<std::chrono::milliseconds> timeout) {
  const std::string cwd = TRY(inside_path(command.cwd, rules_->start_directory, rules_->home()));
  const bool host_has_directory = !rules_->image || !machine_->files().leads_to_guest(cwd);
  Run run{TRY(make_start(command, *rules_, guest_->files(), host_has_directory)
                  .map_error(std::bind_front(&namespaces::Guest::blame, guest_)))};
  run.terminal = command.terminal;
  run.time = std::chrono::system_clock::now().time_since_epoch();
  run.start.cgroup = state_.name = TRY(sys::random_name());
  state_.may_linger = run.start.keep_leftovers;
  // Under emulation, a program takes the usual time just to start.
  if (rules_->policy().vm.accelerator == Accelerator::Emulate) run.start.drain_time *= 10;
  prepare(run.start, timeout);

  const auto [input, output, errors] = TRY(streams_.open_pipes(command, guest_->user()));
  std::vector<int> fds{output};
  if (errors != output) fds.push_back(errors);
  std::vector<Tunnel::Way> ways(fds.size(), Tunnel::Way::Inward);
  if (input >= 0) {
    fds.push_back(input);
    ways.push_back(Tunnel::Way::Outward);
  }
  follow(TRY(machine_->link().request(run, std::move(ways), std::move(fds))), timeout);
  pass_on_resizes();
  return {};
}

Result<> Execution::take_own_state(const std::string& state) {
  state_ = TRY(wire::decode<State>(state));
  pass_on_resizes();
  return {};
}

void Execution::pass_on_resizes() {
  streams_.resize_by([this](TerminalSize size) {
    order({wire::Order::Kind::Resize, 0, size.rows, size.columns});
  });
}

void Execution::ask_for_pid() const {
  ++questions_;
  Supervised::ask_for_pid();
}

void Execution::hold_output(bool held) {
  is_held_ = held;
  streams_.hold_output(held && !state_.ending);
}

void Execution::cancel() {
  was_cancelled_ = true;
  Supervised::cancel();
}

void Execution::add_waits(std::vector<pollfd>& waits) const {
  Supervised::add_waits(waits);
  if (state_.ending) waits.back().fd = -1;
}

Result<bool> Execution::step(sys::Instant until, const Receiver& receiver) {
  if (!state_.ending) return Supervised::step(until, receiver);
  // The caller's descriptor may have been let go of.
  if (TRY(end_once_output_is_in(receiver))) return true;
  std::vector<pollfd> waits;
  add_waits(waits);
  const int ready =
      poll(waits.data(), waits.size(), sys::poll_timeout(std::min(until, deadline())));
  if (ready < 0 && errno != EINTR) return sys::fail_errno("wait for a command");
  // Only the time spent waiting for the guest counts against it, and not that of a slow caller.
  const sys::Instant woken = sys::Clock::now();
  if (streams_.is_stalled()) set_deadline(woken + kGrace);
  if (ready == 0 && woken >= deadline())
    return lose(machine_->link().punish().value().message, receiver);
  streams_.pump(waits, receiver);
  set_deadline(deadline() + (sys::Clock::now() - woken));
  return end_once_output_is_in(receiver);
}

Result<bool> Execution::take_message(const Receiver& receiver) {
  auto received = wire::receive<wire::Reply<Progress>>(channel_, "the virtual machine");
  if (!received && received.error().system_error == EPIPE) return lose({}, receiver);
  if (!received && received.error().system_error != EPROTO) {
    running_ = false;
    return sys::Failure(received.error());
  }
  if (const Error* told = received ? std::get_if<Error>(&received->message) : nullptr) {
    const Error error = made_safe(*told);
    if (error.system_error == EPIPE) {
      // Stopping the machine at once could kill the relay before it has told the other commands.
      sys::wait_readable(guest_->death(), sys::Clock::now() + kFarewell);
      return lose(error.message, receiver);
    }
    running_ = false;
    return sys::Failure(error);
  }
  if (!received || !is_expected(std::get<Progress>(received->message)))
    return lose(machine_->link().punish().value().message, receiver);

  Progress& progress = std::get<Progress>(received->message);
  if (progress.report.state == Reported::Running)
    return take_progress(std::move(progress), receiver);
  state_.may_linger = false;
  state_.ending = std::move(progress);
  streams_.hold_output(false);
  set_deadline(sys::Clock::now() + kGrace);
  return end_once_output_is_in(receiver);
}

bool Execution::is_expected(const Progress& progress) const {
  const auto is_near = [](std::uint64_t sent, std::uint64_t taken) {
    return sent <= taken || sent - taken <= kMostOnItsWay;
  };
  return is_well_formed(progress) &&
         (state_.may_linger || progress.report.state != Reported::Lingering) &&
         reports_ < questions_ + kUnaskedReports && is_near(progress.output, streams_.taken()[0]) &&
         is_near(progress.errors, streams_.taken()[1]);
}

Result<bool> Execution::end_once_output_is_in(const Receiver& receiver) {
  if (!state_.ending) return false;
  bool is_in = true;
  bool is_flooded = false;
  for (const std::size_t index : {0, 1}) {
    const std::uint64_t taken = streams_.taken()[index];
    const std::uint64_t sent = index == 0 ? state_.ending->output : state_.ending->errors;
    // A flood on one stream would otherwise keep putting off the deadline for the other.
    is_flooded |= taken != namespaces::Streams::kAll && taken > sent + kMostOnItsWay;
    if (taken >= sent) continue;
    if (!streams_.ends()[namespaces::Streams::kOutput + index])
      return lose("the session's virtual machine ended before all of the output had come",
                  receiver);
    is_in = false;
  }
  if (!is_in) return is_flooded ? lose(machine_->link().punish().value().message, receiver) : false;
  Progress last = *std::move(state_.ending);
  state_.ending.reset();
  hold_output(is_held_);
  return take_progress(std::move(last), receiver);
}

Result<bool> Execution::take_progress(Progress progress, const Receiver& receiver) {
  counts_.oom_kills += progress.oom_kills;
  counts_.refused_forks += progress.refused_forks;
  peak_processes_ = progress.peak_processes;
  const bool has_ended = TRY(take_report(std::move(progress.report), receiver));
  // That has lifted the deadline, which a guest must not escape by saying that processes linger.
  if (has_ended && running_ && was_cancelled_) Supervised::cancel();
  return has_ended;
}

Result<bool> Execution::lose(const std::string& cause, const Receiver& receiver) {
  state_.ending.reset();
  // A guest that only pretends to have gone must not go on with the command. Waiting for the end
  // also keeps the next command from being sent to it.
  (void)machine_->link().punish();
  sys::wait_readable(guest_->death(), sys::Clock::now() + kGrace);
  TRY(take_report(std::nullopt, receiver));
  if (!cause.empty()) {
    findings_.add({Layer::Limit,
                   "vm",
                   {},
                   1,
                   "The command was cut off: " + cause +
                       ". Its files are kept, but not /tmp. The next command starts it again."});
  }
  return true;
}

Execution::Ending Execution::finish() {
  Ending ending = Supervised::finish();
  if (rules_->policy().audit.level == AuditLevel::Full)
    ending.result.usage.peak_processes = peak_processes_;
  return ending;
}

}  // namespace hutch::isolation::vm
