#include "isolation/identity.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/sys/mount.hpp"

// This is glibc's other name for clone(2). ThreadSanitizer takes any call under the usual name for
// a fork, and after one that shares memory it no longer sees the calling thread's locks.
extern "C" int unwrapped_clone(int (*)(void*), void*, int, void*, ...) asm("__clone");

namespace hutch::isolation {
namespace {

long exchange_capabilities(long call, void* sets) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  return syscall(call, &header, sets);
}

/// A user namespace takes a process to make, but an exited one that is not yet reaped will do.
Result<sys::Fd> new_user_namespace(sys::Owner inside, sys::Owner outside) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  alignas(16) std::array<char, 8192> stack;
  // With no exit signal, the caller's own handling of children never sees it.
  const pid_t pid = unwrapped_clone([](void*) { return 0; }, stack.data() + stack.size(),
                                    CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_NEWUSER, nullptr);
  const Result<> cloned = sys::check(pid, "create a user namespace");
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  TRY(cloned);
  Result<sys::Fd> made = map_user(pid, inside, outside).and_then([&] {
    return sys::Fd::open("/proc/" + std::to_string(pid) + "/ns/user", O_RDONLY);
  });
  sys::retry([&] { return waitpid(pid, nullptr, __WCLONE); });
  return made;
}

}  // namespace

Result<> map_user(pid_t process, sys::Owner inside, sys::Owner outside) {
  const sys::Dir dir = TRY(sys::Dir::open("/proc/" + std::to_string(process)));
  const auto line = [](unsigned from, unsigned to) {
    return std::to_string(from) + " " + std::to_string(to) + " 1";
  };
  // Only root may let a namespace drop supplementary groups.
  if (geteuid() != 0) TRY(dir.write_control("setgroups", "deny"));
  TRY(dir.write_control("uid_map", line(inside.uid, outside.uid)));
  return dir.write_control("gid_map", line(inside.gid, outside.gid));
}

Result<sys::Fd> mount_as(const std::string& path, sys::Owner user, sys::Owner owner) {
  const sys::Fd place = TRY(sys::Fd::adopt(
      sys::open_resolved(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS), "open", path));
  sys::Fd mount = TRY(sys::clone_mount(place, path));
  if (user != owner) TRY(sys::map_mount_ids(mount, TRY(new_user_namespace(owner, user)), path));
  return mount;
}

Result<std::optional<ActingAs>> act_as(std::optional<sys::Owner> user) {
  if (!user) return std::nullopt;
  return std::optional(TRY(ActingAs::user(*user)));
}

// These are raw calls, as libc's wrappers would change every thread.
Result<ActingAs> ActingAs::user(sys::Owner user) {
  ActingAs acting;
  // Root of a container may be the sandbox's user itself, and still has capabilities to set aside.
  if (user.uid == geteuid() && user.uid != 0) return acting;
  acting.groups_.resize(std::max(0, getgroups(0, nullptr)));
  TRY(sys::check(getgroups(static_cast<int>(acting.groups_.size()), acting.groups_.data()),
                 "list groups"));
  TRY(sys::check(exchange_capabilities(SYS_capget, acting.capabilities_.data()),
                 "read capabilities"));
  acting.dumpable_ = prctl(PR_GET_DUMPABLE);
  acting.changed_ = true;

  if (!acting.groups_.empty() && syscall(SYS_setgroups, 0, nullptr) < 0) {
    // Where the namespace denies this, a sandbox that runs as the caller has the groups too.
    if (errno != EPERM || user.uid != geteuid())
      return sys::fail_errno("clear supplementary groups");
    acting.groups_.clear();
  }
  setfsgid(user.gid);
  setfsuid(user.uid);
  // Neither reports a failure, but each gives the present value for an impossible one.
  if (static_cast<uid_t>(setfsuid(-1)) != user.uid ||
      static_cast<gid_t>(setfsgid(-1)) != user.gid) {
    return sys::fail_errno("act as the sandbox's user", {}, EPERM);
  }
  Capabilities none = acting.capabilities_;
  for (auto& set : none) set.effective = 0;
  TRY(sys::check(exchange_capabilities(SYS_capset, none.data()), "set capabilities aside"));
  return acting;
}

ActingAs::ActingAs(ActingAs&& other) noexcept
    : changed_(std::exchange(other.changed_, false)),
      dumpable_(other.dumpable_),
      groups_(std::move(other.groups_)),
      capabilities_(other.capabilities_) {}

ActingAs::~ActingAs() {
  if (!changed_) return;
  const int saved = errno;
  setfsuid(geteuid());
  setfsgid(getegid());
  exchange_capabilities(SYS_capset, capabilities_.data());
  if (!groups_.empty()) syscall(SYS_setgroups, groups_.size(), groups_.data());
  // The kernel clears this whenever the filesystem IDs change.
  if (dumpable_ == 1) prctl(PR_SET_DUMPABLE, 1);
  errno = saved;
}

}  // namespace hutch::isolation
