#include "init/spawn.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include <array>
#include <csignal>

#include "base/sys/landlock.hpp"
#include "base/sys/text.hpp"
#include "base/sys/unwatched.hpp"

namespace hutch::init {
namespace {

using Slot = wire::Start::Slot;
using Step = wire::Report::Step;

/// Shared with the child, which borrows init's memory until it execs.
struct Launch {
  const wire::Start& start;
  std::span<const sys::Fd> fds;
  const Trusted& trusted;
  bool traced;
  std::vector<char*> argv;
  std::vector<char*> environment;
  std::optional<sys::Ruleset> executables;
  std::span<const sys::Fd> cgroups_to_join;
  std::optional<SpawnFailure> failure;
};

Result<sys::Ruleset> allow_only(const std::vector<std::string>& executables) {
  // Any ruleset forbids moving a file between directories, unless it says otherwise.
  constexpr std::uint64_t kMove = 1U << 13;  // LANDLOCK_ACCESS_FS_REFER
  sys::Ruleset rules = TRY(sys::Ruleset::make(LANDLOCK_ACCESS_FS_EXECUTE | kMove));
  TRY(rules.allow("/", kMove));
  for (const std::string& path : executables) TRY(rules.allow(path, LANDLOCK_ACCESS_FS_EXECUTE));
  return rules;
}

int run_child(void* shared) {
  auto& launch = *static_cast<Launch*>(shared);
  const auto need = [&](Step step, long returned) {
    if (returned >= 0) return;
    launch.failure = {step, errno};
    _exit(127);
  };
  for (const sys::Fd& entry : launch.cgroups_to_join)
    need(Step::Cgroup, write(entry.get(), "0", 1));
  for (int number = 0; number < 3; ++number) {
    need(Step::Prepare, dup2(launch.fds[Slot::kStdin + number].get(), number));
  }
  need(Step::Prepare, launch.start.terminal ? setsid() : setpgid(0, 0));
  if (launch.start.terminal) need(Step::Prepare, ioctl(STDIN_FILENO, TIOCSCTTY, 0));
  if (launch.executables) need(Step::Prepare, launch.executables->enforce());

  rlimit file_size{};
  need(Step::Prepare, getrlimit(RLIMIT_FSIZE, &file_size));
  file_size.rlim_cur = file_size.rlim_max = std::min(file_size.rlim_max, launch.start.file_size);
  need(Step::Prepare, setrlimit(RLIMIT_FSIZE, &file_size));
  sigset_t no_signals;
  sigemptyset(&no_signals);
  need(Step::Prepare, sigprocmask(SIG_SETMASK, &no_signals, nullptr));

  // Now, not at exec: a directory such as /proc/self/fd/7 would lead out through init's own.
  need(Step::Prepare, syscall(SYS_close_range, 3, ~0U, 0));
  need(Step::Directory, sys::unwatched(SYS_chdir, launch.start.cwd.c_str()));
  if (launch.traced) need(Step::Prepare, launch.trusted.call(SYS_ptrace, PTRACE_TRACEME, 0));
  need(Step::Execute, sys::unwatched(SYS_execve, launch.start.program.c_str(), launch.argv.data(),
                                     launch.environment.data()));
  _exit(127);
}

}  // namespace

tl::expected<pid_t, SpawnFailure> spawn(const wire::Start& start, std::span<const sys::Fd> fds,
                                        bool traced, const Trusted& trusted) {
  using Failure = tl::unexpected<SpawnFailure>;
  if (fds.size() <= Slot::kEntry) return Failure({Step::Cgroup, EBADF});
  Launch launch{
      start, fds, trusted, traced, sys::c_strings(start.argv), sys::c_strings(start.environment)};
  if (start.executables) {
    Result<sys::Ruleset> rules = allow_only(*start.executables);
    if (!rules) return Failure({Step::Prepare, rules.error().system_error});
    launch.executables = *std::move(rules);
  }

  // A vfork, for speed, and so that no copy of init's memory is ever open to commands.
  constexpr int kFlags = CLONE_VM | CLONE_VFORK;
  alignas(16) std::array<char, 16 << 10> stack;
  long pid = -1;
  if (start.unified) {
    clone_args arguments{.flags = kFlags | CLONE_INTO_CGROUP,
                         .exit_signal = SIGCHLD,
                         .stack = reinterpret_cast<std::uint64_t>(stack.data()),
                         .stack_size = stack.size(),
                         .cgroup = static_cast<std::uint64_t>(fds[Slot::kEntry].get())};
    pid = trusted.clone3(arguments, run_child, &launch);
  }
  if (pid < 0) {
    launch.cgroups_to_join = fds.subspan(Slot::kEntry + (start.unified ? 1 : 0));
    if (launch.cgroups_to_join.empty()) return Failure({Step::Cgroup, EBADF});
    pid = clone(run_child, stack.data() + stack.size(), kFlags | SIGCHLD, &launch);
  }
  if (pid < 0) return Failure({Step::Prepare, errno});
  if (launch.failure) return Failure(*launch.failure);
  return static_cast<pid_t>(pid);
}

}  // namespace hutch::init
