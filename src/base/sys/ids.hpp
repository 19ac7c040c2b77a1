#pragma once

#include <cstdint>
#include <vector>

#include "base/sys/dir.hpp"

/// The user and group IDs that this process can use. In a container there may be few of them.
namespace hutch::sys {

/// A set of user IDs or of group IDs.
class IdSet {
 public:
  /// The IDs from `first` up to, but not including, `end`.
  struct Range {
    std::uint64_t first;
    std::uint64_t end;
  };

  /// Reads the text of a uid_map or a gid_map, and keeps the IDs as they are seen inside.
  static IdSet of_map(std::string_view text);

  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] bool contains(std::uint32_t id) const;

  /// In ascending order. `index` is less than `size()`.
  [[nodiscard]] std::uint32_t at(std::uint64_t index) const;

  [[nodiscard]] IdSet within(Range range) const;
  void remove(Range range);
  void remove(std::uint64_t id) { remove({id, id + 1}); }

 private:
  std::vector<Range> ranges_;
};

/// Above what distributions and systemd give to people, services and containers.
inline constexpr IdSet::Range kUnassignedIds{0x70000000, 0x7f000000};

/// The next ones up. Each of root's homes takes a range of these for the users of its images.
inline constexpr IdSet::Range kImageIds{kUnassignedIds.end, 0x7ffe0000};

/// The user namespace that this process is in.
struct UserNamespace {
  static Result<UserNamespace> current();

  /// What is mapped, less the IDs that stand for the real root of the machine and for its group.
  IdSet uids;
  IdSet gids;

  [[nodiscard]] bool has(Owner owner) const {
    return uids.contains(owner.uid) && gids.contains(owner.gid);
  }
};

/// Mapped IDs that /etc gives to no account, and that one is unlikely to be given later.
struct SpareIds {
  static Result<SpareIds> of(const UserNamespace& space);

  IdSet uids;
  IdSet gids;
};

/// Whether this process is root of the machine, and not only of a user namespace.
Result<bool> is_real_root();

/// Whether this process is root, in a user namespace that allows setgroups(2).
Result<bool> may_set_groups();

/// Whether the owner of `path` is mapped here. The kernel shows one that is not as nobody.
Result<bool> has_mapped_owner(const std::string& path);

}  // namespace hutch::sys
