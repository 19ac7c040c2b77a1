#include "base/tree/walk.hpp"

#include <fcntl.h>

#include <algorithm>
#include <climits>
#include <set>

namespace hutch::tree {
namespace {

struct Frame {
  std::vector<sys::Dir::Entry> left;  ///< Last first.
  std::string name;
  std::size_t path_size = 0;
  struct stat status {};
};

Result<std::vector<sys::Dir::Entry>> list_backwards(const sys::Dir& dir) {
  Result<std::vector<sys::Dir::Entry>> entries = dir.entries();
  if (!entries && has_changed(entries.error())) return std::vector<sys::Dir::Entry>();
  if (entries) std::ranges::sort(*entries, std::greater<>(), &sys::Dir::Entry::name);
  return entries;
}

/// The walk, over `names` in `root`.
Result<> walk_names(const sys::Dir& root, std::vector<sys::Dir::Entry> names,
                    const Visitor& visitor, int access) {
  Cursor cursor(root, access);
  std::vector<Frame> frames;
  frames.push_back({std::move(names)});
  std::string path;
  while (frames.size() > 1 || !frames.back().left.empty()) {
    path.resize(frames.back().path_size);
    if (frames.back().left.empty()) {
      const Frame done = std::move(frames.back());
      frames.pop_back();
      TRY(cursor.ascend());
      if (visitor.leave) TRY(visitor.leave({cursor.dir(), done.name, path, done.status}));
      continue;
    }
    const std::string name = std::move(frames.back().left.back().name);
    frames.back().left.pop_back();
    path.append(path.empty() ? "" : "/").append(name);
    const Result<struct stat> status = cursor.dir().status(name);
    if (!status && has_changed(status.error())) continue;
    const Entry entry{cursor.dir(), name, path, TRY(status)};
    if (!TRY(visitor.visit(entry)) || !S_ISDIR(status->st_mode)) continue;
    if (const Result<> entered = cursor.descend(name)) {
      frames.push_back({TRY(list_backwards(cursor.dir())), name, path.size(), *status});
    } else if (!has_changed(entered.error()) && entered.error().system_error != EXDEV) {
      return entered;
    } else if (visitor.leave) {
      TRY(visitor.leave({cursor.dir(), name, path, *status}));
    }
  }
  return {};
}

Result<> unless_gone(Result<> removed) {
  return removed || removed.error().system_error == ENOENT ? Result<>() : removed;
}

/// Another user's private directory, such as lost+found, which commands cannot look into either.
bool is_closed(const Entry& entry) {
  return S_ISDIR(entry.status.st_mode) && entry.status.st_uid != geteuid() &&
         faccessat(entry.parent.fd().get(), entry.name.c_str(), X_OK, 0) < 0 && errno == EACCES;
}

std::int64_t nanoseconds(timespec time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                   time.tv_nsec);
}

}  // namespace

Result<> walk(const sys::Dir& root, const Visitor& visitor, int access) {
  return walk_names(root, TRY(list_backwards(root)), visitor, access);
}

Result<> remove(const sys::Dir& parent, const std::string& name, const Guard& guard) {
  const Visitor remover{.visit = [&](const Entry& entry) -> Result<bool> {
                          if (guard) TRY(guard(entry.parent, entry.name));
                          if (!S_ISDIR(entry.status.st_mode)) {
                            TRY(unless_gone(entry.parent.remove_file(entry.name)));
                            return false;
                          }
                          return unlinkat(entry.parent.fd().get(), entry.name.c_str(),
                                          AT_REMOVEDIR) < 0;
                        },
                        .leave =
                            [](const Entry& entry) {
                              return unless_gone(entry.parent.remove_empty_dir(entry.name));
                            }};
  // A command may be refilling it, which is worth a few more tries and no more.
  constexpr int kPasses = 4;
  Result<> removed;
  for (int pass = 0; pass < kPasses; ++pass) {
    removed = walk_names(parent, {{name, 0}}, remover, R_OK | W_OK | X_OK);
    if (removed) break;
  }
  return removed;
}

Result<Space> measure(const sys::Dir& root) {
  Space space;
  std::set<ino_t> linked;
  TRY(walk(root, {[&](const Entry& entry) -> Result<bool> {
             const struct stat& status = entry.status;
             if (S_ISDIR(status.st_mode) || status.st_nlink < 2 ||
                 linked.insert(status.st_ino).second) {
               space.bytes += static_cast<std::uint64_t>(status.st_blocks) * 512;
               ++space.inodes;
             }
             return !is_closed(entry);
           }}));
  return space;
}

Result<Listing> Listing::of(const sys::Dir& root) {
  Listing listing;
  TRY(walk(root, {[&](const Entry& entry) -> Result<bool> {
             if (entry.path.size() > PATH_MAX) return false;
             const struct stat& status = entry.status;
             // A directory's times change with what is in it, and that is listed for itself.
             listing.stamps_[entry.path] =
                 S_ISDIR(status.st_mode)
                     ? Stamp{S_IFDIR}
                     : Stamp{status.st_mode, status.st_ino, status.st_size,
                             nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
             return !is_closed(entry);
           }}));
  return listing;
}

bool Listing::has_entries_in(const std::string& path) const {
  const auto next = stamps_.lower_bound(path + "/");
  return next != stamps_.end() && next->first.starts_with(path + "/");
}

std::vector<Change> Listing::changes_since(const Listing& before) const {
  std::vector<Change> changes;
  for (const auto& [path, stamp] : stamps_) {
    const auto old = before.stamps_.find(path);
    if (old == before.stamps_.end()) {
      if (!has_entries_in(path)) changes.push_back({path, Change::Kind::Created});
    } else if (old->second != stamp) {
      changes.push_back({path, Change::Kind::Modified});
    }
  }
  for (const auto& [path, stamp] : before.stamps_) {
    if (!stamps_.contains(path) && !before.has_entries_in(path)) {
      changes.push_back({path, Change::Kind::Deleted});
    }
  }
  std::ranges::sort(changes, {}, &Change::path);
  return changes;
}

}  // namespace hutch::tree
