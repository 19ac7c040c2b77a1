#pragma once

#include <optional>
#include <vector>

#include "base/sys/dir.hpp"

/// Trees that hostile commands have written, and may still be changing. Nothing here follows a
/// symlink, crosses a mount unasked, opens a FIFO, or needs stack or descriptors in proportion to
/// depth.
namespace hutch::tree {

/// A place in a tree, which moves one level at a time.
class Cursor {
 public:
  /// `access` is the `R_OK`, `W_OK` and `X_OK` needed of each directory. If a directory's mode
  /// denies that to its owner, the mode is changed until the cursor leaves it.
  Cursor(const sys::Dir& root, int access) : root_(root), access_(access) {}
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  ~Cursor();

  [[nodiscard]] const sys::Dir& dir() const { return levels_.empty() ? root_ : levels_.back().dir; }
  [[nodiscard]] std::size_t depth() const { return levels_.size(); }

  /// A mount point gives `EXDEV`, unless `into_mount` says that it is expected.
  Result<> descend(const std::string& name, bool into_mount = false);

  /// Gives `SessionBusy` if the directory has been moved, so that its old parent cannot be found.
  Result<> ascend();

 private:
  struct Level {
    sys::Dir dir;  ///< Most are closed while the cursor is far below it.
    std::string name;
    ino_t inode;
    std::optional<mode_t> mode_to_restore;
    bool is_mount;
  };

  Result<> reopen_from_above(std::size_t depth);

  const sys::Dir& root_;
  int access_;
  std::vector<Level> levels_;
};

/// Opens a regular file to read, whatever its mode. Anything else gives `EINVAL`.
Result<sys::Fd> open_regular(const sys::Dir& dir, const std::string& name);

/// Whether an error only means that a command changed the entry after it was listed.
bool has_changed(const Error& error);

}  // namespace hutch::tree
