#include "base/sys/ids.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/sys/text.hpp"

namespace hutch::sys {
namespace {

/// What the kernel shows for an ID that is not mapped.
constexpr uid_t kOverflowId = 65534;

constexpr std::size_t kLargestAccountFile = 64 << 20;

/// The numbers in the columns after the name, for each line of a file like /etc/passwd.
Result<std::vector<std::vector<std::uint64_t>>> read_numbers(const char* path) {
  Result<std::string> read = read_file(path, kLargestAccountFile);
  if (!read && read.error().system_error == ENOENT) read = "";
  const std::string text = TRY(std::move(read));
  std::vector<std::vector<std::uint64_t>> rows;
  for (const std::string_view line : split(text, "\n")) {
    std::vector<std::uint64_t>& row = rows.emplace_back();
    for (const std::string_view column :
         split(line.substr(std::min(line.find(':'), line.size())), ":")) {
      if (const auto number = to_integer<std::uint32_t>(column)) row.push_back(*number);
    }
  }
  return rows;
}

Result<IdSet> spare_among(IdSet ids, const char* accounts, const char* subordinates) {
  ids.remove(0);
  ids.remove({kOverflowId, kOverflowId + 2});
  for (const auto& row : TRY(read_numbers(accounts))) {
    if (!row.empty()) ids.remove(row[0]);
  }
  for (const auto& row : TRY(read_numbers(subordinates))) {
    if (row.size() == 2) ids.remove({row[0], row[0] + row[1]});
  }
  // New accounts count up from 100 and from 1000. Debian and systemd give out those from 60000.
  // Some programs take an ID with the top bit set for a negative number.
  IdSet quiet = ids.within({10000, 1U << 31});
  quiet.remove({60000, 65536});
  return quiet.size() > 0 ? quiet : ids;
}

/// A map shows only the parent namespace's IDs, and there may be more namespaces above that one.
/// But /proc always belongs to the real root, so its owner says what that user is called here.
Result<Owner> real_root() {
  struct stat proc {};
  TRY(check(stat("/proc", &proc), "examine", "/proc"));
  return Owner{proc.st_uid, proc.st_gid};
}

}  // namespace

IdSet IdSet::of_map(std::string_view text) {
  IdSet set;
  for (const std::string_view line : split(text, "\n")) {
    const std::vector<std::string_view> columns = split(line, " ");
    if (columns.size() != 3) continue;
    const std::uint64_t first = to_integer(columns[0]).value_or(0);
    set.ranges_.push_back({first, first + to_integer(columns[2]).value_or(0)});
  }
  std::ranges::sort(set.ranges_, {}, &Range::first);
  return set;
}

std::uint64_t IdSet::size() const {
  std::uint64_t total = 0;
  for (const Range& range : ranges_) total += range.end - range.first;
  return total;
}

bool IdSet::contains(std::uint32_t id) const {
  return std::ranges::any_of(
      ranges_, [&](const Range& range) { return range.first <= id && id < range.end; });
}

std::uint32_t IdSet::at(std::uint64_t index) const {
  for (const Range& range : ranges_) {
    if (index < range.end - range.first) return range.first + index;
    index -= range.end - range.first;
  }
  // Every call that takes an ID refuses this one, or takes it to mean no change.
  return UINT32_MAX;
}

IdSet IdSet::within(Range range) const {
  IdSet part = *this;
  part.remove({0, range.first});
  part.remove({range.end, UINT64_MAX});
  return part;
}

void IdSet::remove(Range range) {
  std::vector<Range> kept;
  for (const Range& own : ranges_) {
    for (const Range piece : {Range{own.first, std::min(own.end, range.first)},
                              Range{std::max(own.first, range.end), own.end}}) {
      if (piece.first < piece.end) kept.push_back(piece);
    }
  }
  ranges_ = std::move(kept);
}

Result<UserNamespace> UserNamespace::current() {
  const std::string gid_map = TRY(read_file("/proc/self/gid_map"));
  UserNamespace space{IdSet::of_map(TRY(read_file("/proc/self/uid_map"))), IdSet::of_map(gid_map)};
  const Owner root = TRY(real_root());
  if (root.uid != kOverflowId || TRY(has_mapped_owner("/proc"))) space.uids.remove(root.uid);
  if (root.gid != kOverflowId) space.gids.remove(root.gid);
  return space;
}

Result<SpareIds> SpareIds::of(const UserNamespace& space) {
  auto gids = TRY(spare_among(space.gids, "/etc/group", "/etc/subgid"));
  return SpareIds{TRY(spare_among(space.uids, "/etc/passwd", "/etc/subuid")), std::move(gids)};
}

Result<bool> is_real_root() { return geteuid() == 0 && TRY(real_root()).uid == 0; }

Result<bool> may_set_groups() {
  return geteuid() == 0 && trim(TRY(read_file("/proc/self/setgroups"))) == "allow";
}

Result<bool> has_mapped_owner(const std::string& path) {
  struct stat status {};
  TRY(check(stat(path.c_str(), &status), "examine", path));
  if (status.st_uid != kOverflowId) return true;
  // Only a file's owner may use O_NOATIME, or root of a namespace in which that owner is mapped.
  const Result<Fd> opened = Fd::open(path, O_RDONLY | O_NOATIME | O_NONBLOCK | O_NOCTTY);
  if (opened) return true;
  if (opened.error().system_error == EPERM || opened.error().system_error == EACCES) return false;
  return Failure(opened.error());
}

}  // namespace hutch::sys
