#pragma once

#include <map>

#include "init/command.hpp"
#include "init/path_watch.hpp"

namespace hutch::init {

/// Turns the calls that commands make into observations. It stops nothing.
class Observer {
 public:
  Observer(const wire::Plan& plan, Commands& commands, const Trusted& trusted)
      : plan_(plan), commands_(commands), paths_(plan, trusted) {}

  /// For a call that has stopped for the tracer. Says whether `call_ended` should follow.
  bool call_began(const Thread& thread, std::uint64_t number, Arguments arguments);
  void call_ended(pid_t thread, int error);

  /// Looks at a call that is waiting on `listener`, and lets it run. Returns false, and does
  /// nothing, if the filter has denied the call.
  bool let_run(const sys::Fd& listener, const seccomp_notif& notice);

  void thread_ended(pid_t thread);
  void file_grew_too_large(pid_t thread);

  /// With no `process`, it was the last command to call the resolver.
  void name_looked_up(std::string_view name, std::optional<pid_t> process);

 private:
  void see_address(const Thread& thread, std::uint64_t address, std::uint64_t size);
  void note(pid_t thread, wire::Observation::Kind kind, std::string_view target, int number = 0);

  const wire::Plan& plan_;
  Commands& commands_;
  PathWatch paths_;
  std::map<pid_t, std::string> programs_;  ///< What each thread is trying to run.
  Thread last_caller_{0};                  ///< Its memory stays open, as it will likely call again.
  std::string last_asker_;
};

}  // namespace hutch::init
