#pragma once

#include <functional>

#include "base/tree/cursor.hpp"
#include "base/tree/items.hpp"

namespace hutch::tree {

/// Makes a tree where no command can reach, from items in the order of a walk. No file gets a
/// set-id bit.
class Builder {
 public:
  /// Writes a regular file's content.
  using Fill = std::function<Result<>(const sys::Fd&)>;

  Builder(const sys::Dir& root, sys::Owner owner);

  /// For a layer, in which each item has its own owner and attributes.
  Builder(const sys::Dir& root, const Layering& layering);

  /// Checks that an item from an untrusted source belongs in a directory that is being built.
  [[nodiscard]] Result<> check_place(const Item& item) const;

  Result<> add(const Item& item, const Fill& fill);

  /// Adds a hard link to the file in `source` that has the last name of `path`.
  Result<> add_link(std::string_view path, const sys::Dir& source);

  /// A path to the file that was just added, which is quick to follow however deep the file is.
  /// Later items can give it as their `link`.
  Result<std::string> shortcut_to(const Item& item);

  Result<> finish();

 private:
  struct Open {
    std::string name;
    std::size_t path_size;
    mode_t mode;
    timespec modified;
    sys::Owner owner;
  };

  Result<> leave();
  Result<> link(const std::string& name, std::string_view earlier) const;
  Result<> stamp(const std::string& name, mode_t mode, timespec modified, sys::Owner owner) const;

  const sys::Dir& root_;
  sys::Owner owner_;
  std::optional<Layering> layering_;
  Cursor cursor_;
  std::vector<Open> open_;
  std::string path_;  ///< Of the cursor, with a slash after each name.
  std::size_t shortcuts_ = 0;
};

}  // namespace hutch::tree
