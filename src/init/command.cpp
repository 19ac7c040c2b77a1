#include "init/command.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/sys/text.hpp"

namespace hutch::init {
namespace {

using namespace std::chrono_literals;
using State = wire::Report::State;

constexpr auto kKillInterval = 2ms;

std::chrono::microseconds to_duration(timeval time) {
  return time.tv_sec * 1s + time.tv_usec * 1us;
}

}  // namespace

Command::Command(const wire::Start& start, std::span<sys::Fd> fds, pid_t main)
    : channel_(std::move(fds[wire::Start::kChannel])),
      members_(std::move(fds[wire::Start::kMembers])),
      pids_max_(std::move(fds[wire::Start::kPidsMax])),
      cgroup_(start.cgroup),
      main_(main),
      keep_leftovers_(start.keep_leftovers),
      drain_time_(start.drain_time),
      deadline_(start.timeout ? started_ + *start.timeout : sys::kNever) {
  report_.pid = main;
}

bool Command::take_order() {
  const auto order = wire::receive<wire::Order>(channel_, "the host");
  if (!order) channel_ = {};
  if (!order || order->message.kind == wire::Order::Kind::Cancel) {
    kill_tree(phase_ == Phase::Draining ? State::Ended : State::Cancelled);
  } else if (order->message.kind == wire::Order::Kind::Signal) {
    signal_all(order->message.signal);
  } else {
    send(State::Running);
  }
  return order && order->message.kind == wire::Order::Kind::Signal;
}

void Command::stop_clock() {
  if (phase_ == Phase::Running && deadline_ != sys::kNever)
    time_left_ = std::exchange(deadline_, sys::kNever) - sys::Clock::now();
}

void Command::start_clock() {
  if (phase_ == Phase::Running && time_left_) deadline_ = sys::Clock::now() + *time_left_;
  time_left_.reset();
}

void Command::main_ended(int status, const rusage& usage) {
  main_ = 0;
  report_.status = status;
  report_.cpu = to_duration(usage.ru_utime) + to_duration(usage.ru_stime);
  report_.peak_memory = static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
  if (phase_ != Phase::Running) return;
  phase_ = Phase::Draining;
  deadline_ = sys::Clock::now() + drain_time_;
}

void Command::note(wire::Observation::Kind kind, std::string_view target, int number) {
  target = target.substr(0, wire::kMaxTarget);
  std::size_t of_this_kind = 0;
  for (wire::Observation& known : report_.observations) {
    if (known.kind != kind) continue;
    ++of_this_kind;
    if (known.number == number && known.target == target) {
      ++known.count;
      return;
    }
  }
  if (of_this_kind < wire::kMaxObservationsOfAKind) {
    report_.observations.push_back({kind, std::string(target), number, 1, sys::since(started_)});
  } else if (number != 0 || kind < wire::Observation::Kind::Run) {
    ++report_.unlisted;
  }
}

void Command::advance(bool alone) {
  const bool due = sys::Clock::now() >= deadline_;
  if (phase_ == Phase::Running) {
    if (due) kill_tree(State::TimedOut);
    return;
  }
  const std::optional<std::vector<pid_t>> left = alone ? std::vector<pid_t>() : members();
  if (main_ == 0 && left && left->empty()) {
    send(report_.state);
    phase_ = Phase::Over;
  } else if (due && phase_ == Phase::Killing) {
    // Whatever was forked while the last round of signals went out is the last to be forked.
    (void)sys::write_all(pids_max_.get(), "0", {});
    // This also keeps the host from using the cgroup again.
    if (report_.state == State::Ended) report_.leftovers = std::max(report_.leftovers, 1U);
    signal_all(SIGKILL);
    deadline_ = sys::Clock::now() + kKillInterval;
  } else if (due) {
    report_.leftovers = left ? left->size() : 1;
    if (!keep_leftovers_) return kill_tree(State::Ended);
    send(State::Lingering);
    phase_ = Phase::Lingering;
    deadline_ = sys::kNever;
  }
}

std::optional<std::vector<pid_t>> Command::members() const {
  // Opened afresh: cgroup v1 repeats its last list to the same descriptor for a second.
  const Result<std::string> text = sys::read_file(members_.proc_path(), SIZE_MAX);
  // The kernel removes a cgroup only when it is empty.
  if (!text && sys::contains(std::array{ENOENT, ENODEV}, text.error().system_error))
    return std::vector<pid_t>();
  if (!text) return std::nullopt;
  std::vector<pid_t> pids;
  for (const std::string_view line : sys::split(*text, "\n")) {
    pids.push_back(sys::to_integer<pid_t>(line).value_or(0));
  }
  return pids;
}

void Command::signal_all(int signal) const {
  for (const pid_t pid : members().value_or(std::vector<pid_t>{main_})) {
    if (pid > 1) kill(pid, signal);
  }
}

void Command::kill_tree(State state) {
  if (phase_ == Phase::Killing) return;
  report_.state = state;
  phase_ = Phase::Killing;
  deadline_ = sys::Clock::now() + kKillInterval;
  signal_all(SIGKILL);
}

void Command::send(State state) {
  wire::Report report = report_;
  report.state = state;
  if (channel_) (void)channel_.send(wire::encode(report));
  report_.observations.clear();
  report_.unlisted = 0;
}

Command* command_of(Commands& commands, pid_t process) {
  if (commands.size() == 1) return &commands.front();
  const Result<std::string> cgroups =
      sys::read_file("/proc/" + std::to_string(process) + "/cgroup");
  const auto found = std::ranges::find_if(commands, [&](const Command& command) {
    return cgroups && cgroups->find("/" + command.cgroup() + "\n") != std::string::npos;
  });
  return found == commands.end() ? nullptr : &*found;
}

}  // namespace hutch::init
