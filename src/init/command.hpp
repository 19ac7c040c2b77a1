#pragma once

#include <sys/resource.h>

#include <list>
#include <span>

#include "base/sys/clock.hpp"
#include "base/wire/messages.hpp"

namespace hutch::init {

/// A command's tree of processes, from its start until the last of them has gone.
class Command {
 public:
  Command(const wire::Start& start, std::span<sys::Fd> fds, pid_t main);

  [[nodiscard]] pid_t main() const { return main_; }
  [[nodiscard]] const std::string& cgroup() const { return cgroup_; }
  [[nodiscard]] int channel() const { return channel_.get(); }
  [[nodiscard]] sys::Instant deadline() const { return deadline_; }
  [[nodiscard]] bool is_over() const { return phase_ == Phase::Over; }
  [[nodiscard]] bool is_being_killed() const { return phase_ == Phase::Killing; }
  [[nodiscard]] std::optional<std::vector<pid_t>> members() const;

  /// Says whether the order was to send a signal.
  bool take_order();

  /// The time between these two does not count towards its timeout.
  void stop_clock();
  void start_clock();

  void main_ended(int status, const rusage& usage);
  void note(wire::Observation::Kind kind, std::string_view target, int number = 0);
  void note_denied(pid_t process) { report_.main_denied |= process == main_; }

  /// Moves on, after anything that may have changed. `alone` says that init has no child at all.
  void advance(bool alone);

 private:
  enum class Phase { Running, Draining, Lingering, Killing, Over };

  void signal_all(int signal) const;
  void kill_tree(wire::Report::State state);
  void send(wire::Report::State state);

  sys::Socket channel_;
  sys::Fd members_;
  sys::Fd pids_max_;
  std::string cgroup_;
  pid_t main_;
  bool keep_leftovers_;
  std::chrono::milliseconds drain_time_;
  Phase phase_ = Phase::Running;
  sys::Instant started_ = sys::Clock::now();
  sys::Instant deadline_;
  std::optional<sys::Clock::duration> time_left_;  ///< While its clock is stopped.
  wire::Report report_;
};

using Commands = std::list<Command>;

/// The command that a process belongs to, or null.
Command* command_of(Commands& commands, pid_t process);

}  // namespace hutch::init
