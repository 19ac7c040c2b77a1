#include "init/namespaces.hpp"

#include <linux/capability.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/sys/ids.hpp"
#include "base/sys/random.hpp"

namespace hutch::init {

namespace {

/// The kernel charges a user namespace's inotify instances, queued signals and the like to the
/// effective user that made it. So root makes each one as a user that nobody else is. It can do so
/// only if it has the capabilities that it would otherwise get by owning the namespace.
Result<> choose_owner_of_namespace() {
  constexpr std::uint32_t kNeeded = 1U << CAP_SYS_ADMIN | 1U << CAP_SYS_NICE |
                                    1U << CAP_SYS_PTRACE | 1U << CAP_KILL | 1U << CAP_SETUID;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  TRY(sys::check(syscall(SYS_capget, &header, held.data()), "read capabilities"));
  if (geteuid() != 0 || (held[0].effective & kNeeded) != kNeeded) return {};
  const auto [first, end] = sys::kUnassignedIds;
  const long changed = setresuid(-1, first + TRY(sys::random_number()) % (end - first), -1);
  // In a container, those IDs may not be mapped.
  if (changed < 0 && errno == EINVAL) return {};
  TRY(sys::check(changed, "choose the owner of the user namespace"));
  setfsuid(0);
  return sys::check(syscall(SYS_capset, &header, held.data()), "keep root's capabilities");
}

}  // namespace

Result<> unshare_namespaces() {
  TRY(choose_owner_of_namespace());
  TRY(sys::check(unshare(CLONE_NEWUSER), "create a user namespace"));
  TRY(sys::check(unshare(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC),
                 "create the namespaces"));
  TRY(sys::check(sethostname(wire::kHostName, std::strlen(wire::kHostName)), "set the host name"));
  return sys::check(setdomainname("", 0), "clear the domain name");
}

Result<> become_pid_one(const sys::Socket& control) {
  std::vector<sys::Fd> fds = TRY(wire::receive<wire::Fork>(control, "the host")).fds;
  long pid = -1;
  if (fds.size() > 1) {
    // Moving a process later would wait for an RCU grace period, which is many starts long.
    clone_args arguments{.flags = CLONE_PARENT | CLONE_INTO_CGROUP,
                         .cgroup = static_cast<std::uint64_t>(fds[1].get())};
    pid = syscall(SYS_clone3, &arguments, sizeof arguments);
  }
  const bool in_cgroup = pid >= 0;
  if (pid < 0) pid = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
  TRY(sys::check(pid, "start the sandbox's first process"));
  if (pid == 0) return {};

  const wire::Forked forked{static_cast<std::int32_t>(pid), in_cgroup};
  const bool told =
      wire::reply<wire::Forked>(sys::Socket(std::move(fds.at(0))), forked).has_value();
  if (!told) kill(forked.pid, SIGKILL);
  _exit(told ? 0 : 125);
}

}  // namespace hutch::init
