#pragma once

#include <sys/ptrace.h>

#include "init/denials.hpp"
#include "init/observer.hpp"

namespace hutch::init {

/// Shows the observer the calls that stop for it, and otherwise stays out of the way. It also hears
/// of each signal, and undoes any EINTR that a program would not have got if it were not watched.
class Tracer {
 public:
  Tracer(Observer& observer, Commands& commands, const Trusted& trusted, const wire::Plan& plan)
      : observer_(observer), commands_(commands), trusted_(trusted), plan_(plan) {}

  /// Takes over a main process that `spawn` left stopped. Its descendants follow by themselves.
  void seize(pid_t process) const;

  /// Lets a thread go on from a stop that wait(2) reported.
  void resume(pid_t thread, int status);

  /// Has a thread that waits on a seccomp notification start its call again as `open`. A thread
  /// that is not traced is traced for that one call. Returns false if it cannot be.
  bool replace_call(pid_t thread, const PlainOpen& open);

  void thread_ended(pid_t thread) { replacements_.erase(thread); }

 private:
  struct Replacement {
    enum class Stage : std::uint8_t { Asked, Running, Interrupted };

    PlainOpen open;
    bool detach_after = false;
    Stage stage = Stage::Asked;
  };

  template <class Data = long>
  long trace(long request, pid_t thread, Data data = 0, long address = 0) const {
    return trusted_.call(SYS_ptrace, request, static_cast<long>(thread), address, data);
  }
  void show_call(pid_t thread);
  /// Returns whether the thread has a replacement that needs its next stop too.
  bool advance_replacement(pid_t thread, const __ptrace_syscall_info& call);
  /// Returns whether the thread was let go, with `signal`.
  bool drop_replacement(pid_t thread, long signal = 0);
  bool answer_trap(pid_t thread);
  void undo_interruption(pid_t thread) const;

  Observer& observer_;
  Commands& commands_;
  const Trusted& trusted_;
  const wire::Plan& plan_;
  std::map<pid_t, Replacement> replacements_;
};

}  // namespace hutch::init
