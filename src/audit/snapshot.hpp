#pragma once

#include <vector>

#include "audit/chain.hpp"
#include "audit/shares.hpp"
#include "base/sys/dir.hpp"
#include "base/sys/lock.hpp"

namespace hutch::audit {

/// One file of records, open for reading. A file that does not exist has no descriptor and is
/// empty.
struct File {
  sys::Fd fd;
  std::string name;
  std::string path;
  std::uint64_t size = 0;  ///< When it was opened.

  static Result<File> open(const sys::Dir& dir, const std::string& name);

  /// An offset from which reading soon reaches the record `sequence`, and misses no later one. It
  /// may be inside a line. Finding it takes logarithmic time.
  [[nodiscard]] Result<std::uint64_t> offset_before(std::uint64_t sequence) const;
};

/// All the files of a log as they were at one moment. Later appends and rotations do not change it.
struct Snapshot {
  struct OverflowFiles {
    const Share* share;
    File old;
    File current;
    std::optional<Head> head;
  };

  File main;
  std::optional<Head> head;
  std::vector<OverflowFiles> overflows;  ///< One for each kind, unless there is no main file.

  static Result<Snapshot> take(const sys::Dir& session_dir);
};

/// The lock on the main file guards all of a log's files.
Result<sys::FileLock> lock_log(const sys::Fd& main, int operation, const std::string& path);

}  // namespace hutch::audit
