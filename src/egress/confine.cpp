#include "egress/confine.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/http/stream.hpp"
#include "base/sys/ids.hpp"
#include "base/sys/landlock.hpp"
#include "base/sys/text.hpp"

namespace hutch::egress {
namespace {

constexpr sys::Owner kNobody{65534, 65534};

constexpr std::string_view kProxyCalls =
    "read write writev pread64 lseek close fcntl openat fstat newfstatat getdents64 pipe2 splice "
    "poll ppoll "
    "accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt sendto sendmsg "
    "sendmmsg recvfrom "
    "recvmsg brk mmap munmap mremap mprotect madvise memfd_create futex rseq set_robust_list "
    "rt_sigaction "
    "rt_sigprocmask rt_sigreturn restart_syscall clock_gettime clock_nanosleep getrandom getpid "
    "gettid getuid "
    "geteuid getgid getegid uname sysinfo sched_yield sched_getaffinity exit exit_group";

// AddressSanitizer reserves terabytes of address space, and gives each thread a signal stack.
#ifdef __SANITIZE_ADDRESS__
constexpr rlim_t kMaxProxyData = RLIM_INFINITY;
constexpr std::string_view kSanitizerCalls = "sigaltstack";
#else
constexpr rlim_t kMaxProxyData = 2ULL << 30;
constexpr std::string_view kSanitizerCalls;
#endif

/// Nobody, or a spare user where that one is not mapped, or else the caller.
Result<sys::Owner> choose_user() {
  const sys::UserNamespace space = TRY(sys::UserNamespace::current());
  if (space.has(kNobody)) return kNobody;
  const auto [uids, gids] = TRY(sys::SpareIds::of(space));
  if (uids.size() > 0 && gids.size() > 0) {
    return sys::Owner{uids.at(uids.size() - 1), gids.at(gids.size() - 1)};
  }
  if (space.uids.contains(geteuid())) return sys::Owner{geteuid(), getegid()};
  return sys::fail(ErrorCode::HostNotReady, "the proxy would be the host's real root",
                   "Map a range of user and group IDs into this user namespace.");
}

Result<> drop_privilege() {
  if (geteuid() == 0) {
    const sys::Owner user = TRY(choose_user());
    const bool clears_groups = TRY(sys::may_set_groups());
    if ((clears_groups && setgroups(0, nullptr) < 0) || setgid(user.gid) < 0 ||
        setuid(user.uid) < 0) {
      return sys::fail_errno("drop the proxy's privilege");
    }
  }
  // A process that keeps its uid keeps its capabilities.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return sys::check(syscall(SYS_capset, &header, none.data()), "drop the proxy's capabilities");
}

Result<> confine_files() {
  if (sys::Ruleset::version() < 1) {
    return sys::fail(ErrorCode::HostNotReady, "the proxy needs Landlock to confine itself",
                     "Add landlock to the kernel's lsm= parameter.");
  }
  constexpr std::uint64_t kEveryKind = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
  const sys::Ruleset rules = TRY(sys::Ruleset::make(kEveryKind));
  // Whole directories, since the resolver's files are replaced, not rewritten.
  const std::string resolver =
      sys::parent_of(sys::real_path("/etc/resolv.conf").value_or("/etc/resolv.conf"));
  for (const char* dir : {"/etc", "/usr/lib", "/usr/lib64", "/lib", resolver.c_str()}) {
    TRY(rules.allow(dir, LANDLOCK_ACCESS_FS_READ_FILE));
  }
  return sys::check(rules.enforce(), "confine the proxy's files");
}

Result<> confine_calls() {
  const http::Owned<void, seccomp_release> filter(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)));
  int problem = filter ? 0 : -ENOMEM;
  const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> tests) {
    if (problem == 0)
      problem =
          seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, tests.size(), tests.begin());
  };
  for (const std::string_view names : {kProxyCalls, kSanitizerCalls}) {
    for (const std::string_view name : sys::split(names, " "))
      allow(seccomp_syscall_resolve_name(std::string(name).c_str()), {});
  }
  // No Unix socket but a pair of its own, so none of the host's services.
  for (const unsigned family : {AF_INET, AF_INET6, AF_NETLINK})
    allow(SCMP_SYS(socket), {{0, SCMP_CMP_EQ, family}});
  allow(SCMP_SYS(socketpair), {{1, SCMP_CMP_EQ, SOCK_SEQPACKET | SOCK_CLOEXEC}});
  allow(SCMP_SYS(clone), {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
  allow(SCMP_SYS(ioctl), {{1, SCMP_CMP_EQ, FIONREAD}});
  if (problem == 0) problem = seccomp_load(filter.get());
  return problem == 0 ? Result<>()
                      : sys::fail_errno("confine the proxy's system calls", {}, -problem);
}

}  // namespace

Result<> confine() {
  const rlimit memory{kMaxProxyData, kMaxProxyData};
  const rlimit no_core{1, 1};
  setrlimit(RLIMIT_DATA, &memory);
  setrlimit(RLIMIT_CORE, &no_core);
  TRY(drop_privilege());
  TRY(sys::check(prctl(PR_SET_DUMPABLE, 0), "make the proxy non-dumpable"));
  TRY(sys::check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs"));
  TRY(confine_files());
  return confine_calls();
}

}  // namespace hutch::egress
