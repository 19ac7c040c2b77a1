#include "init/tracer.hpp"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>

namespace hutch::init {

void Tracer::seize(pid_t process) const {
  siginfo_t stop{};
  if (waitid(P_PID, process, &stop, WSTOPPED | WEXITED | WNOWAIT) < 0) return;
  // Job control works only for a seized process, and none can be seized while it shares init's
  // memory. So it asked to be traced, and is handed over under a SIGSTOP that is then called off.
  constexpr long kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |
                            PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
  trace(PTRACE_DETACH, process, static_cast<long>(SIGSTOP));
  trace(PTRACE_SEIZE, process, kOptions);
  kill(process, SIGCONT);
}

void Tracer::resume(pid_t thread, int status) const {
  const int event = status >> 16;
  const long signal = WSTOPSIG(status);
  if (event == PTRACE_EVENT_SECCOMP || signal == (SIGTRAP | 0x80)) {
    show_call(thread);
  } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
    trace(PTRACE_LISTEN, thread);
  } else if (event != 0) {
    trace(PTRACE_CONT, thread);
  } else {
    if (signal == SIGXFSZ) observer_.file_grew_too_large(thread);
    undo_interruption(thread);
    trace(PTRACE_CONT, thread, signal);
  }
}

void Tracer::show_call(pid_t thread) const {
  __ptrace_syscall_info call{};
  trace(PTRACE_GET_SYSCALL_INFO, thread, &call, sizeof call);
  bool wants_result = false;
  if (call.op == PTRACE_SYSCALL_INFO_SECCOMP) {
    wants_result = observer_.call_began(Thread(thread), call.seccomp.nr, call.seccomp.args);
  } else if (call.op == PTRACE_SYSCALL_INFO_EXIT) {
    observer_.call_ended(thread, call.exit.is_error != 0 ? static_cast<int>(-call.exit.rval) : 0);
  }
  trace(wants_result ? PTRACE_SYSCALL : PTRACE_CONT, thread);
}

// A signal that a process ignores still wakes it when it is traced, and a few calls (epoll_wait)
// then fail with EINTR. This turns that into "EINTR if a handler runs, else start again".
void Tracer::undo_interruption([[maybe_unused]] pid_t thread) const {
#ifdef __x86_64__
  constexpr long kRestartUnlessHandled = -514;  // ERESTARTNOHAND
  user_regs_struct registers{};
  if (trace(PTRACE_GETREGS, thread, &registers) < 0) return;
  const auto call = static_cast<long>(registers.orig_rax);
  if (static_cast<long>(registers.rax) == -EINTR && call >= 0 && call != SYS_close) {
    trace(PTRACE_POKEUSER, thread, kRestartUnlessHandled, offsetof(user_regs_struct, rax));
  }
#endif
}

}  // namespace hutch::init
