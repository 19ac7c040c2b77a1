#include "init/privilege.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/sys/unwatched.hpp"
#include "base/wire/watched.hpp"

namespace hutch::init {
namespace {

constexpr std::uint32_t kForPackages = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
                                       1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_KILL |
                                       1U << CAP_NET_BIND_SERVICE;

bool is_for_packages(int capability) {
  return (std::uint64_t{kForPackages} >> capability & 1) != 0;
}

/// A hard limit can only be lowered, so one that is lower already stays.
Result<> set_limit(__rlimit_resource resource, rlim_t soft, rlim_t hard) {
  rlimit limit{};
  TRY(sys::check(getrlimit(resource, &limit), "read a resource limit"));
  limit.rlim_max = std::min(limit.rlim_max, hard);
  limit.rlim_cur = std::min(limit.rlim_max, soft);
  return sys::check(setrlimit(resource, &limit), "set a resource limit");
}

}  // namespace

Result<> become_sandbox_user(const wire::Plan& plan) {
  // Files under /proc/self change hands once the process stops being dumpable.
  TRY(sys::write_control("/proc/self/coredump_filter", "0"));
  TRY(sys::write_control("/proc/sys/user/max_user_namespaces", "0"));
  const unsigned id = plan.root_inside ? 0 : wire::kUserId;
  if (plan.clear_groups) TRY(sys::check(setgroups(0, nullptr), "clear supplementary groups"));
  TRY(sys::check(setresgid(id, id, id), "take the sandbox's group"));
  return sys::check(setresuid(id, id, id), "become the sandbox's user");
}

Result<> reset_limits() {
  constexpr rlim_t kMiB = 1 << 20;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_NPROC}) {
    TRY(set_limit(resource, RLIM_INFINITY, RLIM_INFINITY));
  }
  TRY(set_limit(RLIMIT_STACK, 8 * kMiB, RLIM_INFINITY));
  TRY(set_limit(RLIMIT_NOFILE, 8192, 65536));
  TRY(set_limit(RLIMIT_MEMLOCK, 8 * kMiB, 8 * kMiB));
  TRY(set_limit(RLIMIT_RTPRIO, 0, 0));
  TRY(set_limit(RLIMIT_NICE, 0, 0));
  // The one value at which the kernel neither writes a core file nor pipes one to a host program.
  return set_limit(RLIMIT_CORE, 1, 1);
}

Result<> reset_priorities() {
  // The CPU limit does not bind a real-time process.
  const int scheduler = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  if (scheduler == SCHED_FIFO || scheduler == SCHED_RR) {
    const sched_param none{};
    TRY(sys::check(sched_setscheduler(0, SCHED_OTHER, &none), "leave real-time scheduling"));
  }
  // With a caller that is never to be killed, the memory limit would find nothing to kill.
  constexpr const char* kScore = "/proc/self/oom_score_adj";
  return TRY(sys::read_file(kScore)).starts_with('-') ? sys::write_control(kScore, "0")
                                                      : Result<>();
}

Result<> reset_signals() {
  // posix_spawn does this too, but reports no failure, and leaves two that libc reserves ignored.
  constexpr std::array<std::uint64_t, 4> kDefaultAction{};
  for (int number = 1; number < NSIG; ++number) {
    if (number == SIGKILL || number == SIGSTOP) continue;
    TRY(sys::check(
        syscall(SYS_rt_sigaction, number, &kDefaultAction, nullptr, sizeof(std::uint64_t)),
        "reset a signal"));
  }
  return {};
}

Result<> narrow_bounding_set() {
  // The kernel says EINVAL past the last capability that it knows.
  int capability = 0;
  while (is_for_packages(capability) || prctl(PR_CAPBSET_DROP, capability) == 0) ++capability;
  if (errno == EINVAL && capability > CAP_CHECKPOINT_RESTORE) return {};
  return sys::fail_errno("empty the capability bounding set");
}

Result<> drop_privilege(const wire::Plan& plan) {
  for (int capability = 0; capability <= CAP_CHECKPOINT_RESTORE; ++capability) {
    if (!plan.root_inside && is_for_packages(capability))
      TRY(sys::check(prctl(PR_CAPBSET_DROP, capability), "empty the capability bounding set"));
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> own{};
  // Init has to watch the commands of every user. This one is outside the bounding set, so no
  // program that init starts gets it.
  if (plan.root_inside) own[0].effective = own[0].permitted = kForPackages | 1U << CAP_SYS_PTRACE;
  TRY(sys::check(syscall(SYS_capset, &header, own.data()), "drop capabilities"));
  TRY(sys::check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs"));
  // Commands have init's uid. This closes its memory and descriptors to them.
  return sys::check(prctl(PR_SET_DUMPABLE, 0), "make init non-dumpable");
}

Result<sys::Fd> install_filter(const wire::Plan& plan) {
  std::vector<sock_filter> code(plan.filter.size() / sizeof(sock_filter));
  plan.filter.copy(reinterpret_cast<char*>(code.data()), code.size() * sizeof(sock_filter));
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  sys::unwatched_mark = plan.marks.unwatched;
  const long listener =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  // Since Linux 6.6, init can run on the core of the thread that waits for it, and then hand that
  // core back. This takes a fraction of the time of waking another core.
  if (listener >= 0) ioctl(static_cast<int>(listener), wire::kSetListenerFlags, 1UL);
  if (listener >= 0 || errno != EBUSY)
    return sys::Fd::adopt(listener, "install the seccomp filter");
  // A trap outranks every listener, so neither the other one nor a command's own can let a denied
  // call through. A notification with no listener, or a stop for the tracer, would not.
  for (sock_filter& step : code) {
    if (step.code != (BPF_RET | BPF_K)) continue;
    if (step.k == SECCOMP_RET_USER_NOTIF) step.k = SECCOMP_RET_TRAP | kTrapTag;
    if (step.k == wire::kShowToInit) step.k = SECCOMP_RET_TRACE;
  }
  TRY(sys::check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program),
                 "install the seccomp filter"));
  return sys::Fd();
}

}  // namespace hutch::init
