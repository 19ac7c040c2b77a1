#include "init/pause.hpp"

#include <set>

#include "base/sys/text.hpp"

namespace hutch::init {

Pause::Pause(wire::Pause request, std::span<sys::Fd> fds, Commands& commands)
    : request_(std::move(request)),
      commands_(commands),
      channel_(std::move(fds[wire::Pause::kChannel])) {
  if (fds.size() > wire::Pause::kState) state_ = std::move(fds[wire::Pause::kState]);
  if (fds.size() > wire::Pause::kEntry) entry_ = std::move(fds[wire::Pause::kEntry]);
  for (Command& command : commands_) {
    if (sys::contains(request_.untimed, command.cgroup())) command.stop_clock();
  }
}

Pause::~Pause() {
  (void)set_frozen(false);
  for (Command& command : commands_) command.start_clock();
}

bool Pause::begin() {
  const Result<> frozen = set_frozen(true).and_then([&] { return move_commands_in(); });
  return wire::reply(channel_, frozen.map([] { return wire::Done{}; })) && frozen;
}

Result<> Pause::allow_for_kills() {
  return set_frozen(std::ranges::none_of(commands_, &Command::is_being_killed));
}

Result<> Pause::set_frozen(bool frozen) {
  if (frozen == frozen_) return {};
  TRY(sys::write_all(state_.get(), frozen ? request_.frozen : request_.thawed, "the freezer"));
  frozen_ = frozen;
  return {};
}

// A process freezes as it enters. One that is still outside may fork, so this goes on until a round
// finds no new process. The numbers are the sandbox's own, so none can name a process of the host.
Result<> Pause::move_commands_in() const {
  if (!entry_) return {};
  constexpr int kMostRounds = 1000;
  std::set<pid_t> seen;
  for (int round = 0; round < kMostRounds; ++round) {
    const std::size_t before = seen.size();
    for (const Command& command : commands_) {
      const std::optional<std::vector<pid_t>> members = command.members();
      if (!members) return sys::fail(ErrorCode::SandboxFailed, "cannot list a command's processes");
      for (const pid_t pid : *members) {
        if (pid <= 1 || !seen.insert(pid).second) continue;
        const Result<> moved = sys::write_all(entry_.get(), std::to_string(pid), "the freezer");
        if (!moved && moved.error().system_error != ESRCH) return moved;
      }
    }
    if (seen.size() == before) return {};
  }
  return sys::fail(ErrorCode::SessionBusy,
                   "the session starts processes faster than they can be frozen",
                   "Try again, or stop the session.");
}

}  // namespace hutch::init
