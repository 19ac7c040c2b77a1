#pragma once

#include <unistd.h>

#include <cstdint>
#include <functional>

#include "base/tree/cursor.hpp"

namespace hutch::tree {

struct Entry {
  const sys::Dir& parent;
  const std::string& name;
  const std::string& path;  ///< From the root of the walk.
  const struct stat& status;
  std::size_t depth = 0;  ///< How many directories lie between the root and it.
};

/// Tells the files that have been changed or renamed since it was made.
class ChangeClock {
 public:
  ChangeClock();
  [[nodiscard]] bool has_seen_change(const struct stat& status) const;

 private:
  timespec start_{};
};

struct Visitor {
  /// For a directory, says whether to go into it.
  std::function<Result<bool>(const Entry&)> visit;

  /// For each directory that `visit` said yes to, after all that is in it.
  std::function<Result<>(const Entry&)> leave;

  /// For a directory that `visit` said yes to, but that the walk stays out of as it is a mount.
  std::function<void()> mount_point;

  /// The most that the names waiting to be visited may add up to. More is `TooLarge`.
  std::size_t max_name_bytes = SIZE_MAX;

  /// Says whether to go into a mount point after all.
  std::function<bool(const Entry&)> enters_mount;
};

/// Visits everything under `root` in order of name. What vanishes meanwhile is passed over. A walk
/// always ends: it gives `SessionBusy` if commands keep putting new directories in its way.
Result<> walk(const sys::Dir& root, const Visitor& visitor, int access = R_OK | X_OK);

using Guard = std::function<Result<>(const sys::Dir& parent, const std::string& name)>;

/// Removes a file or a whole tree. One that is not there is not an error. `guard` is asked first
/// about each entry, and can stop it.
Result<> remove(const sys::Dir& parent, const std::string& name, const Guard& guard = {});

bool is_empty_dir(const sys::Dir& parent, const std::string& name);

struct Space {
  std::uint64_t bytes = 0;
  std::uint64_t inodes = 0;
};

/// Counts a file that has several links once.
Result<Space> measure(const sys::Dir& root);

/// Whether it is another user's directory that denies `access`, such as lost+found. Commands cannot
/// look into it either.
bool is_closed(const Entry& entry, int access);

}  // namespace hutch::tree
