#pragma once

#include <map>
#include <span>

#include "base/wire/plan.hpp"
#include "base/wire/watched.hpp"
#include "init/command.hpp"
#include "init/thread.hpp"

namespace hutch::init {

/// Turns the calls that commands make into observations. It stops nothing.
class Observer {
 public:
  using Arguments = std::span<const std::uint64_t, 6>;

  Observer(const wire::Plan& plan, Commands& commands) : plan_(plan), commands_(commands) {}

  /// Says whether `call_ended` should follow.
  bool call_began(const Thread& thread, std::uint64_t number, Arguments arguments);
  void call_ended(pid_t thread, int error);
  void thread_ended(pid_t thread) { pending_.erase(thread); }
  void file_grew_too_large(pid_t thread);

  /// With no `process`, it was the last command to call the resolver.
  void name_looked_up(std::string_view name, std::optional<pid_t> process);

 private:
  struct Pending {
    wire::Observation::Kind kind;
    std::string path;
  };

  void see_address(const Thread& thread, std::uint64_t address, std::uint64_t size);
  bool see_path(const Thread& thread, const wire::PathCall& call, Arguments arguments);
  [[nodiscard]] bool is_watched(std::string_view path) const;
  void note(pid_t thread, wire::Observation::Kind kind, std::string_view target, int number = 0);

  const wire::Plan& plan_;
  Commands& commands_;
  std::map<pid_t, Pending> pending_;
  std::string last_asker_;
};

}  // namespace hutch::init
