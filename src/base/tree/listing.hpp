#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "base/tree/walk.hpp"
#include "hutch/command.hpp"

namespace hutch::tree {

/// Enough of each file's status to tell later that it changed. An entry takes 48 bytes and its own
/// name, however deep it is.
class Listing {
 public:
  static constexpr std::size_t kMaxEntries = 500'000;
  static constexpr std::size_t kMaxNameBytes = 16 << 20;
  static constexpr std::size_t kMaxPathBytes = 64 << 20;  ///< Of files and empty directories.

  static constexpr std::size_t kMaxChanges = 200'000;
  static constexpr std::size_t kMaxChangeBytes = 16 << 20;

  /// Gives `TooLarge` for a tree that passes one of the first three limits. It looks into only
  /// those mounts that `enters_mount` chooses.
  static Result<Listing> of(const sys::Dir& root,
                            const std::function<bool(const Entry&)>& enters_mount = {});

  /// The changes in order of path. Gives `TooLarge` past `kMaxChanges` or `kMaxChangeBytes`.
  [[nodiscard]] Result<std::vector<Change>> changes_since(const Listing& before) const;

 private:
  struct Stamp {
    ino_t inode = 0;
    off_t size = 0;
    std::int64_t modified = 0;
    std::int64_t changed = 0;

    bool operator==(const Stamp&) const = default;
  };

  struct Node {
    Stamp stamp;
    mode_t mode = 0;
    std::uint32_t depth = 0;
    std::uint32_t name_start = 0;
    std::uint16_t name_size = 0;
    bool is_unread = false;  ///< A directory that could not be looked into.
    bool has_entries = false;
  };

  [[nodiscard]] std::string_view name_of(const Node& node) const {
    return std::string_view(names_).substr(node.name_start, node.name_size);
  }

  /// The index of the first node after this one and all that is in it.
  [[nodiscard]] std::size_t skip(std::size_t index) const;

  void compare(const Listing& before,
               const std::function<void(const std::string& path, Change::Kind)>& report) const;

  std::deque<Node> nodes_;  ///< In the order of a walk.
  std::string names_;
};

}  // namespace hutch::tree
