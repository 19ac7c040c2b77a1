#include "init/namespaces.hpp"

#include <linux/sched.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace hutch::init {

Result<sys::Fd> watch_parent() {
  return sys::Fd::adopt(syscall(SYS_pidfd_open, getppid(), 0), "watch the sandbox's owner");
}

Result<> unshare_namespaces() {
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
