#include "base/sys/features.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <utility>

namespace hutch::sys {
namespace {

/// clone3 is not here, as hutch falls back to clone.
constexpr std::pair<const char*, long> kNeededCalls[] = {
    {"openat2", SYS_openat2},       {"close_range", SYS_close_range},
    {"pidfd_open", SYS_pidfd_open}, {"pidfd_send_signal", SYS_pidfd_send_signal},
    {"fsopen", SYS_fsopen},         {"fsconfig", SYS_fsconfig},
    {"fsmount", SYS_fsmount},       {"open_tree", SYS_open_tree},
    {"move_mount", SYS_move_mount}, {"mount_setattr", SYS_mount_setattr}};

/// With every bit set in every argument, each of these calls is invalid.
bool has_call(long number) {
  return syscall(number, -1L, -1L, -1L, -1L, -1L) >= 0 || errno != ENOSYS;
}

/// A kernel that knows P_PIDFD answers that the descriptor is bad.
bool can_wait_on_pidfd() {
  siginfo_t info{};
  return waitid(P_PIDFD, INT_MAX, &info, WEXITED | WNOHANG) == 0 ||
         (errno != EINVAL && errno != ENOSYS);
}

/// Without it, statx reports no error, and every mount point looks like an ordinary directory.
bool can_tell_mount_points() {
  struct statx status {};
  // Not by libc, which imitates the call if it is missing.
  if (syscall(SYS_statx, AT_FDCWD, "/", AT_STATX_DONT_SYNC, 0, &status) < 0) return errno != ENOSYS;
  return (status.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

std::vector<std::string> missing_features() {
  std::vector<std::string> missing;
  for (const auto& [name, number] : kNeededCalls) {
    if (!has_call(number)) missing.emplace_back(name);
  }
  if (!can_wait_on_pidfd()) missing.emplace_back("waitid with P_PIDFD");
  if (!can_tell_mount_points()) missing.emplace_back("statx with STATX_ATTR_MOUNT_ROOT");
  return missing;
}

}  // namespace hutch::sys
