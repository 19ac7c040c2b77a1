#include "init/tracer.hpp"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>

#include "init/privilege.hpp"

namespace hutch::init {
namespace {

// What an interrupted call returns inside the kernel, which says whether it starts again.
constexpr long kRestartIfAsked = -512;  // ERESTARTSYS
#ifdef __x86_64__
constexpr long kRestartAlways = -513;         // ERESTARTNOINTR
constexpr long kRestartUnlessHandled = -514;  // ERESTARTNOHAND

/// Whether an interrupted call can only have been waiting for init to look at it. Of the calls that
/// name a path, only the opening of a FIFO waits for anything else.
bool waited_for_init(pid_t id, const user_regs_struct& registers, wire::Watch watch,
                     const Trusted& trusted) {
  using Use = wire::PathCall::Use;
  const auto number = static_cast<long>(registers.orig_rax);
  const wire::PathCall* call = wire::find_path_call(number == SYS_openat2 ? SYS_openat : number);
  if (call == nullptr || watch == wire::Watch::Nothing) return false;
  if (call->use != Use::Open && call->use != Use::Rewrite) return true;
  const std::array arguments{registers.rdi, registers.rsi, registers.rdx};
  if (call->use == Use::Open && number != SYS_openat2) {
    const std::uint64_t flags = arguments[call->path + 1];
    if (watch != wire::Watch::Everything && (flags & wire::kWritingFlags) == 0) return false;
    if ((flags & (O_NONBLOCK | O_RDWR)) != 0) return true;
  }
  const Thread thread(id);
  const int dir = call->dir < 0 ? AT_FDCWD : static_cast<int>(arguments[call->dir]);
  const Result<struct stat> file =
      NamedPath(thread, dir, thread.read_path(arguments[call->path]).value_or(""), trusted)
          .find()
          .and_then(&sys::Fd::status);
  return !file || !S_ISFIFO(file->st_mode);
}
#endif

}  // namespace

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

void Tracer::resume(pid_t thread, int status) {
  const int event = status >> 16;
  const long signal = WSTOPSIG(status);
  if (event == PTRACE_EVENT_SECCOMP || signal == (SIGTRAP | 0x80)) {
    show_call(thread);
  } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
    if (!drop_replacement(thread)) trace(PTRACE_LISTEN, thread);
  } else if (event != 0 || (signal == SIGSYS && answer_trap(thread))) {
    trace(replacements_.contains(thread) ? PTRACE_SYSCALL : PTRACE_CONT, thread);
  } else {
    if (signal == SIGXFSZ) observer_.file_grew_too_large(thread);
    undo_interruption(thread);
    if (!drop_replacement(thread, signal)) trace(PTRACE_CONT, thread, signal);
  }
}

void Tracer::show_call(pid_t thread) {
  __ptrace_syscall_info call{};
  trace(PTRACE_GET_SYSCALL_INFO, thread, &call, sizeof call);
  bool wants_result = false;
  if (call.op == PTRACE_SYSCALL_INFO_SECCOMP) {
    wants_result = observer_.call_began(Thread(thread), call.seccomp.nr, call.seccomp.args);
  } else {
    if (call.op == PTRACE_SYSCALL_INFO_EXIT)
      observer_.call_ended(thread, call.exit.is_error != 0 ? static_cast<int>(-call.exit.rval) : 0);
    if (!advance_replacement(thread, call) && drop_replacement(thread)) return;
  }
  trace(wants_result || replacements_.contains(thread) ? PTRACE_SYSCALL : PTRACE_CONT, thread);
}

// The interruption cancels the notification, and the kernel then restarts the call.
bool Tracer::replace_call(pid_t thread, const PlainOpen& open) {
  const bool traced = trace(PTRACE_INTERRUPT, thread) == 0;
  if (!traced && (trace(PTRACE_SEIZE, thread, static_cast<long>(PTRACE_O_TRACESYSGOOD)) < 0 ||
                  trace(PTRACE_INTERRUPT, thread) < 0)) {
    return false;
  }
  replacements_.insert_or_assign(thread, Replacement{open, !traced});
  return true;
}

bool Tracer::advance_replacement(pid_t thread, const __ptrace_syscall_info& call) {
  const auto found = replacements_.find(thread);
  if (found == replacements_.end()) return false;
  auto& [open, detach_after, stage] = found->second;
  const Result<Registers> registers = Registers::of(thread, trusted_);
  if (!registers) return false;
  if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
    const bool asked =
        std::exchange(stage, Replacement::Stage::Running) == Replacement::Stage::Asked;
    return asked && call.entry.nr == SYS_openat2 && open.begin(Thread(thread), *registers);
  }
  // This is the exit of the call that was refused.
  if (stage == Replacement::Stage::Asked) return true;
  stage = Replacement::Stage::Interrupted;
  return open.end(*registers) && call.exit.rval == kRestartIfAsked;
}

bool Tracer::drop_replacement(pid_t thread, long signal) {
  const auto entry = replacements_.extract(thread);
  return entry && entry.mapped().detach_after && trace(PTRACE_DETACH, thread, signal) == 0;
}

// With no listener, the filter refuses a call by raising SIGSYS, which init gets to see first.
bool Tracer::answer_trap(pid_t thread) {
  constexpr int kFromSeccomp = 1;  // SYS_SECCOMP
  siginfo_t trap{};
  trace(PTRACE_GETSIGINFO, thread, &trap);
  if (trap.si_code != kFromSeccomp || trap.si_errno != kTrapTag) return false;
  Result<Registers> registers = Registers::of(thread, trusted_);
  if (!registers) return false;
  seccomp_data call{trap.si_syscall, trap.si_arch};
  for (int index = 0; index < 4; ++index) call.args[index] = registers->argument(index);
  const Answer answer =
      answer_denial(Thread(thread), call, commands_, trusted_, plan_.denial_kills);
  if (const auto* open = std::get_if<PlainOpen>(&answer)) {
    replacements_.insert_or_assign(thread, Replacement{*open});
    registers->repeat_call();
  } else {
    registers->result() = -std::get<int>(answer);
  }
  return registers->store().has_value();
}

// A signal that a process ignores still wakes it when it is traced, and a few calls (epoll_wait)
// then fail with EINTR. This turns that into "EINTR if a handler runs, else start again".
void Tracer::undo_interruption([[maybe_unused]] pid_t thread) const {
#ifdef __x86_64__
  user_regs_struct registers{};
  if (trace(PTRACE_GETREGS, thread, &registers) < 0) return;
  const auto call = static_cast<long>(registers.orig_rax);
  if (static_cast<long>(registers.rax) == -EINTR && call >= 0 && call != SYS_close) {
    trace(PTRACE_POKEUSER, thread, kRestartUnlessHandled, offsetof(user_regs_struct, rax));
  }
  if (static_cast<long>(registers.rax) != kRestartIfAsked) return;
  // A signal must not fail a call that was only waiting for init, as an openat2 does at first.
  const auto found = replacements_.find(thread);
  const bool has_run =
      found != replacements_.end() && found->second.stage == Replacement::Stage::Interrupted;
  if ((call == SYS_openat2 && !has_run) ||
      waited_for_init(thread, registers, plan_.watch, trusted_))
    trace(PTRACE_POKEUSER, thread, kRestartAlways, offsetof(user_regs_struct, rax));
#endif
}

}  // namespace hutch::init
