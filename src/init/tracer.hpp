#pragma once

#include "init/observer.hpp"
#include "init/trusted.hpp"

namespace hutch::init {

/// Shows watched calls to the observer, and otherwise stays out of the way. It uses ptrace, as a
/// seccomp notification can be interrupted, which would give programs an EINTR that they never had.
class Tracer {
 public:
  Tracer(Observer& observer, const Trusted& trusted) : observer_(observer), trusted_(trusted) {}

  /// Takes over a main process that `spawn` left stopped. Its descendants follow by themselves.
  void seize(pid_t process) const;

  /// Lets a thread go on from a stop that wait(2) reported.
  void resume(pid_t thread, int status) const;

 private:
  template <class Data = long>
  long trace(long request, pid_t thread, Data data = 0, long address = 0) const {
    return trusted_.call(SYS_ptrace, request, static_cast<long>(thread), address, data);
  }
  void show_call(pid_t thread) const;
  void undo_interruption(pid_t thread) const;

  Observer& observer_;
  const Trusted& trusted_;
};

}  // namespace hutch::init
