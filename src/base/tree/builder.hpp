#pragma once

#include <functional>

#include "base/tree/cursor.hpp"

namespace hutch::tree {

/// One entry of a tree that is being carried from one place to another.
struct Item {
  std::string_view path;
  mode_t mode = 0;  ///< With its type: a directory, a regular file, a symlink or a FIFO.
  timespec modified{};
  off_t size = 0;
  std::string
      link;  ///< What a symlink says; for a file, the earlier path that it is a hard link to.
};

/// Makes a tree where no command can reach, from items in the order of a walk. No file gets a
/// set-id bit.
class Builder {
 public:
  Builder(const sys::Dir& root, sys::Owner owner);

  /// `fill` writes a regular file's content.
  Result<> add(const Item& item, const std::function<Result<>(const sys::Fd&)>& fill);
  Result<> finish();

 private:
  struct Open {
    std::string name;
    std::size_t path_size;
    mode_t mode;
    timespec modified;
  };

  Result<> leave();
  Result<> link(const std::string& name, std::string_view earlier) const;
  Result<> stamp(const std::string& name, mode_t mode, timespec modified) const;

  const sys::Dir& root_;
  sys::Owner owner_;
  Cursor cursor_;
  std::vector<Open> open_;
  std::string path_;  ///< Of the cursor, with a slash after each name.
};

}  // namespace hutch::tree
