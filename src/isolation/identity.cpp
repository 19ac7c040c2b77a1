#include "isolation/identity.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/sys/id_map.hpp"
#include "base/sys/mount.hpp"

namespace hutch::isolation {
namespace {

long exchange_capabilities(long call, void* sets) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  return syscall(call, &header, sets);
}

/// A user namespace takes a process to make, but an exited one that is not yet reaped will do.
Result<sys::Fd> new_user_namespace(const std::function<Result<>(pid_t)>& map) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  alignas(16) std::array<char, 8192> stack;
  const pid_t pid = sys::clone_and_wait([](void*) { return 0; }, stack.data() + stack.size(),
                                        CLONE_NEWUSER, nullptr);
  const Result<> cloned = sys::check(pid, "create a user namespace");
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  TRY(cloned);
  Result<sys::Fd> made = map(pid).and_then(
      [&] { return sys::Fd::open("/proc/" + std::to_string(pid) + "/ns/user", O_RDONLY); });
  sys::retry([&] { return waitpid(pid, nullptr, __WCLONE); });
  return made;
}

/// `owner` stands for `user`, and each other ID of the range that starts at `first` for itself.
std::string map_within_range(std::uint32_t owner, std::uint32_t user, std::uint32_t first) {
  const auto line = [](std::uint32_t from, std::uint32_t to, std::uint32_t count) {
    return count == 0 ? std::string()
                      : std::to_string(from) + " " + std::to_string(to) + " " +
                            std::to_string(count) + "\n";
  };
  return line(owner, user, 1) + line(first, first, user - first) +
         line(user + 1, user + 1, first + sys::IdMap::kRange - user - 1);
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

Result<sys::Fd> mount_as(const std::string& path, sys::Owner user, sys::Owner owner,
                         std::optional<sys::Owner> others) {
  sys::Fd mount = TRY(sys::clone_mount(TRY(sys::open_host_path(path)), path));
  if (user == owner) return mount;
  const auto map = [&](pid_t process) -> Result<> {
    if (!others) return map_user(process, owner, user);
    const sys::Dir dir = TRY(sys::Dir::open("/proc/" + std::to_string(process)));
    TRY(dir.write_control("uid_map", map_within_range(owner.uid, user.uid, others->uid)));
    return dir.write_control("gid_map", map_within_range(owner.gid, user.gid, others->gid));
  };
  TRY(sys::map_mount_ids(mount, TRY(new_user_namespace(map)), path));
  return mount;
}

Result<std::optional<ActingAs>> act_as(std::optional<sys::Owner> user) {
  if (!user) return std::nullopt;
  return std::optional(TRY(ActingAs::user(*user)));
}

Result<> Rights::use_inside(const std::function<Result<>()>& work) const {
  return sys::run_in_user_namespace(namespace_, [&]() -> Result<> {
    // A namespace with one user forbids this, and its commands have the caller's groups too.
    if (syscall(SYS_setgroups, 0, nullptr) < 0 && errno != EPERM)
      return sys::fail_errno("clear supplementary groups");
    setfsgid(inside_.gid);
    setfsuid(inside_.uid);
    if (static_cast<uid_t>(setfsuid(-1)) != inside_.uid ||
        static_cast<gid_t>(setfsgid(-1)) != inside_.gid) {
      return sys::fail_errno("act as the image's user", {}, EPERM);
    }
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> kept{};
    if (inside_.uid == 0)
      kept[0].effective = kept[0].permitted = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    TRY(sys::check(exchange_capabilities(SYS_capset, kept.data()), "drop capabilities"));
    return work();
  });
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
