#pragma once

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace hutch::wire {

/// The filter's verdict for a call that init looks at and then lets run. The kernel ignores the low
/// bit, by which init finds these verdicts in a filter.
inline constexpr std::uint32_t kShowToInit = SECCOMP_RET_USER_NOTIF | 1;

/// SECCOMP_IOCTL_NOTIF_SET_FLAGS, which older headers lack.
inline constexpr std::uint32_t kSetListenerFlags = 0x40082104;

/// An open with none of these flags cannot change a file.
inline constexpr std::uint32_t kWritingFlags = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

/// A call that names a path, and how to read its arguments.
struct PathCall {
  enum class Use : std::uint8_t {
    Look,
    Open,        ///< Its flags follow the path.
    Rewrite,     ///< It empties a file, or makes it.
    Change,      ///< It changes a file that exists.
    ChangeLink,  ///< The same, but it does not follow a symlink.
    SetMode,
    Create,
    Remove,  ///< With a second path, it puts the file there.
    Run,
  };
  static constexpr int kNone = -1;

  int number;
  Use use;
  int dir;  ///< The index of the directory argument.
  int path;
  int second_dir = kNone;
  int second_path = kNone;

  /// The filter sends init some changes of mode as denials. So that no denial can be taken for a
  /// call to let run, the others go to the tracer.
  [[nodiscard]] constexpr bool is_never_denied() const { return use != Use::SetMode; }
};

inline constexpr auto kPathCalls = [] {
  using enum PathCall::Use;
  constexpr int kNone = PathCall::kNone;
  return std::to_array<PathCall>({
      {SYS_openat, Open, 0, 1},
      {SYS_newfstatat, Look, 0, 1},
      {SYS_statx, Look, 0, 1},
      {SYS_faccessat, Look, 0, 1},
      {SYS_faccessat2, Look, 0, 1},
      {SYS_chdir, Look, kNone, 0},
      {SYS_execve, Run, kNone, 0},
      {SYS_execveat, Run, 0, 1},
      {SYS_unlinkat, Remove, 0, 1},
      {SYS_mkdirat, Create, 0, 1},
      {SYS_mknodat, Create, 0, 1},
      {SYS_symlinkat, Create, 1, 2},
      {SYS_linkat, Create, 2, 3},
      {SYS_fchmodat, SetMode, 0, 1},
      {SYS_fchownat, Change, 0, 1},
      {SYS_truncate, Change, kNone, 0},
      {SYS_renameat, Remove, 0, 1, 2, 3},
      {SYS_renameat2, Remove, 0, 1, 2, 3},
#ifdef __x86_64__
      {SYS_open, Open, kNone, 0},
      {SYS_creat, Rewrite, kNone, 0},
      {SYS_stat, Look, kNone, 0},
      {SYS_lstat, Look, kNone, 0},
      {SYS_access, Look, kNone, 0},
      {SYS_unlink, Remove, kNone, 0},
      {SYS_rmdir, Remove, kNone, 0},
      {SYS_mkdir, Create, kNone, 0},
      {SYS_symlink, Create, kNone, 1},
      {SYS_link, Create, kNone, 1},
      {SYS_chmod, SetMode, kNone, 0},
      {SYS_chown, Change, kNone, 0},
      {SYS_lchown, ChangeLink, kNone, 0},
      {SYS_mknod, Create, kNone, 0},
      {SYS_rename, Remove, kNone, 0, kNone, 1},
#endif
  });
}();

/// Null if the call of that number names no path.
constexpr const PathCall* find_path_call(long number) {
  const auto* found = std::ranges::find(kPathCalls, number, &PathCall::number);
  return found == kPathCalls.end() ? nullptr : found;
}

}  // namespace hutch::wire
