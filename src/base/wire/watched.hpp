#pragma once

#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace hutch::wire {

/// A call that names a path, and how to read its arguments. The filter sends these to the tracer
/// under `Watch::Everything`.
struct PathCall {
  enum class Use : std::uint8_t { Look, Open, Change, Run };
  static constexpr int kNone = -1;

  int number;
  Use use;
  int dir;   ///< The index of the directory argument.
  int path;  ///< For `Use::Open`, the flags follow it.
  int second_dir = kNone;
  int second_path = kNone;
};

inline constexpr auto kPathCalls = [] {
  using enum PathCall::Use;
  constexpr int kNone = PathCall::kNone;
  return std::to_array<PathCall>({
      {SYS_execve, Run, kNone, 0},
      {SYS_execveat, Run, 0, 1},
      {SYS_openat, Open, 0, 1},
      {SYS_newfstatat, Look, 0, 1},
      {SYS_statx, Look, 0, 1},
      {SYS_faccessat, Look, 0, 1},
      {SYS_faccessat2, Look, 0, 1},
      {SYS_chdir, Look, kNone, 0},
      {SYS_unlinkat, Change, 0, 1},
      {SYS_mkdirat, Change, 0, 1},
      {SYS_mknodat, Change, 0, 1},
      {SYS_symlinkat, Change, 1, 2},
      {SYS_linkat, Change, 2, 3},
      {SYS_fchmodat, Change, 0, 1},
      {SYS_fchownat, Change, 0, 1},
      {SYS_truncate, Change, kNone, 0},
      {SYS_renameat, Change, 0, 1, 2, 3},
      {SYS_renameat2, Change, 0, 1, 2, 3},
#ifdef __x86_64__
      {SYS_open, Open, kNone, 0},
      {SYS_creat, Change, kNone, 0},
      {SYS_stat, Look, kNone, 0},
      {SYS_lstat, Look, kNone, 0},
      {SYS_access, Look, kNone, 0},
      {SYS_unlink, Change, kNone, 0},
      {SYS_rmdir, Change, kNone, 0},
      {SYS_mkdir, Change, kNone, 0},
      {SYS_symlink, Change, kNone, 1},
      {SYS_link, Change, kNone, 1},
      {SYS_chmod, Change, kNone, 0},
      {SYS_rename, Change, kNone, 0, kNone, 1},
#endif
  });
}();

}  // namespace hutch::wire
