#pragma once

#include <unistd.h>

#include <functional>
#include <map>

#include "base/tree/cursor.hpp"
#include "hutch/command.hpp"

namespace hutch::tree {

struct Entry {
  const sys::Dir& parent;
  const std::string& name;
  const std::string& path;  ///< From the root of the walk.
  const struct stat& status;
};

struct Visitor {
  /// For a directory, says whether to go into it.
  std::function<Result<bool>(const Entry&)> visit;

  /// For each directory that `visit` said yes to, after all that is in it.
  std::function<Result<>(const Entry&)> leave;
};

/// Visits all under `root` in order of name. What vanishes meanwhile is passed over.
Result<> walk(const sys::Dir& root, const Visitor& visitor, int access = R_OK | X_OK);

using Guard = std::function<Result<>(const sys::Dir& parent, const std::string& name)>;

/// Removes a file or a whole tree. One that is not there is not an error. `guard` is asked first
/// about each entry, and can stop it.
Result<> remove(const sys::Dir& parent, const std::string& name, const Guard& guard = {});

struct Space {
  std::uint64_t bytes = 0;
  std::uint64_t inodes = 0;
};

Result<Space> measure(const sys::Dir& root);

/// Enough of each file's status to tell later that it changed. Paths over 4096 bytes are left out.
class Listing {
 public:
  static Result<Listing> of(const sys::Dir& root);

  /// Files and empty directories, in order of path.
  [[nodiscard]] std::vector<Change> changes_since(const Listing& before) const;

 private:
  struct Stamp {
    mode_t mode;
    ino_t inode;
    off_t size;
    std::int64_t modified;
    std::int64_t changed;

    bool operator==(const Stamp&) const = default;
  };

  [[nodiscard]] bool has_entries_in(const std::string& path) const;

  std::map<std::string, Stamp> stamps_;
};

}  // namespace hutch::tree
