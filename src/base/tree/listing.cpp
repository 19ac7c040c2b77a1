#include "base/tree/listing.hpp"

#include <algorithm>

namespace hutch::tree {
namespace {

std::int64_t nanoseconds(timespec time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                   time.tv_nsec);
}

sys::Failure too_large_to_list(const std::string& why) {
  return sys::fail(ErrorCode::TooLarge, "the workspace's changes cannot be listed: " + why,
                   "Run the command without asking for its changes.");
}

std::string in_mebibytes(std::size_t bytes) { return std::to_string(bytes >> 20) + "MiB"; }

}  // namespace

Result<Listing> Listing::of(const sys::Dir& root,
                            const std::function<bool(const Entry&)>& enters_mount) {
  Listing listing;
  std::deque<Node>& nodes = listing.nodes_;
  std::size_t path_bytes = 0;
  std::size_t last_path_size = 0;
  const auto visit = [&](const Entry& entry) -> Result<bool> {
    // A directory that has entries never appears in a list of changes, so its path is not counted.
    if (!nodes.empty() && nodes.back().depth < entry.depth) {
      nodes.back().has_entries = true;
      path_bytes -= last_path_size;
    }
    last_path_size = entry.path.size();
    path_bytes += last_path_size;
    if (nodes.size() == kMaxEntries)
      return too_large_to_list("it has more than " + std::to_string(kMaxEntries) + " entries");
    if (listing.names_.size() + entry.name.size() > kMaxNameBytes)
      return too_large_to_list("its names add up to more than " + in_mebibytes(kMaxNameBytes));
    if (path_bytes > kMaxPathBytes)
      return too_large_to_list("its paths add up to more than " + in_mebibytes(kMaxPathBytes));

    const struct stat& status = entry.status;
    Node& node =
        nodes.emplace_back(Node{.mode = S_IFDIR,
                                .depth = static_cast<std::uint32_t>(entry.depth),
                                .name_start = static_cast<std::uint32_t>(listing.names_.size()),
                                .name_size = static_cast<std::uint16_t>(entry.name.size()),
                                .is_unread = is_closed(entry, R_OK | X_OK)});
    listing.names_ += entry.name;
    // A directory's times change with its entries, and those are listed for themselves.
    if (!S_ISDIR(status.st_mode)) {
      node.mode = status.st_mode;
      node.stamp = {status.st_ino, status.st_size, nanoseconds(status.st_mtim),
                    nanoseconds(status.st_ctim)};
    }
    return !node.is_unread;
  };
  const Result<> walked = walk(root, {.visit = visit,
                                      .mount_point = [&] { nodes.back().is_unread = true; },
                                      .max_name_bytes = kMaxNameBytes + kMaxEntries,
                                      .enters_mount = enters_mount});
  if (!walked && walked.error().code == ErrorCode::TooLarge && walked.error().hint.empty())
    return too_large_to_list(walked.error().message);
  TRY(walked);
  return listing;
}

std::size_t Listing::skip(std::size_t index) const {
  const std::uint32_t depth = nodes_[index].depth;
  do {
    ++index;
  } while (index < nodes_.size() && nodes_[index].depth > depth);
  return index;
}

// Both listings are in the order of a walk, so they can be merged. Of the two next nodes, the
// deeper comes first, and two at the same depth are in the same directory.
void Listing::compare(const Listing& before,
                      const std::function<void(const std::string&, Change::Kind)>& report) const {
  std::string path;
  std::vector<std::size_t> ends{0};  // Where the path of the directory at each depth ends.
  const auto move_to = [&](const Listing& listing, const Node& node) {
    ends.resize(node.depth + 1);
    path.resize(ends.back());
    path.append(path.empty() ? "" : "/").append(listing.name_of(node));
    ends.push_back(path.size());
  };
  std::size_t old_index = 0;
  std::size_t new_index = 0;
  const auto order = [&] {
    if (old_index == before.nodes_.size()) return 1;
    if (new_index == nodes_.size()) return -1;
    const Node& old = before.nodes_[old_index];
    const Node& now = nodes_[new_index];
    if (old.depth != now.depth) return old.depth > now.depth ? -1 : 1;
    return before.name_of(old).compare(name_of(now));
  };
  while (old_index < before.nodes_.size() || new_index < nodes_.size()) {
    if (const int first = order(); first != 0) {
      const Node& node = first < 0 ? before.nodes_[old_index++] : nodes_[new_index++];
      move_to(first < 0 ? before : *this, node);
      if (!node.has_entries)
        report(path, first < 0 ? Change::Kind::Deleted : Change::Kind::Created);
      continue;
    }
    const Node& old = before.nodes_[old_index];
    const Node& now = nodes_[new_index];
    move_to(*this, now);
    if (old.mode != now.mode || old.stamp != now.stamp || old.is_unread != now.is_unread)
      report(path, Change::Kind::Modified);
    const bool is_unknown = old.is_unread || now.is_unread;
    old_index = is_unknown ? before.skip(old_index) : old_index + 1;
    new_index = is_unknown ? skip(new_index) : new_index + 1;
  }
}

Result<std::vector<Change>> Listing::changes_since(const Listing& before) const {
  std::size_t count = 0;
  std::size_t bytes = 0;
  compare(before, [&](const std::string& path, Change::Kind) {
    ++count;
    bytes += path.size();
  });
  if (count > kMaxChanges)
    return too_large_to_list("there are more than " + std::to_string(kMaxChanges));
  if (bytes > kMaxChangeBytes)
    return too_large_to_list("their paths add up to more than " + in_mebibytes(kMaxChangeBytes));
  std::vector<Change> changes;
  compare(before, [&](const std::string& path, Change::Kind kind) {
    changes.push_back({path, kind});
  });
  std::ranges::sort(changes, {}, &Change::path);
  return changes;
}

}  // namespace hutch::tree
