#include "base/tree/walk.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <set>
#include <tuple>

namespace hutch::tree {
namespace {

/// How many more changed directories than unchanged ones a walk may meet.
constexpr std::int64_t kMaxChangedDirectories = 100'000;

/// The names in one directory, packed together because there can be millions.
class Names {
 public:
  Names() = default;
  explicit Names(const std::string& only) : text_(only + '\0'), left_{0} {}

  static Result<Names> of(const sys::Dir& dir, std::size_t max_bytes) {
    Names names;
    const Result<> read = names.read(dir, max_bytes);
    // The kernel gives ENOENT for a directory that has been removed, which is therefore empty.
    if (!read && read.error().system_error != ENOENT) TRY(read);
    const char* text = names.text_.data();
    std::ranges::sort(names.left_, [text](std::size_t first, std::size_t second) {
      return std::strcmp(text + first, text + second) > 0;
    });
    return names;
  }

  [[nodiscard]] bool empty() const { return left_.empty(); }
  [[nodiscard]] std::size_t bytes() const { return text_.size(); }

  std::string take_first() {
    std::string name = &text_[left_.back()];
    left_.pop_back();
    return name;
  }

 private:
  Result<> read(const sys::Dir& dir, std::size_t max_bytes) {
    return dir.for_each_entry([&](std::string_view name, unsigned char /*type*/) -> Result<> {
      left_.push_back(text_.size());
      text_.append(name).push_back('\0');
      if (text_.size() <= max_bytes) return {};
      return sys::fail(ErrorCode::TooLarge, "a directory has too many entries to list");
    });
  }

  std::string text_;               ///< Each name, followed by a null.
  std::vector<std::size_t> left_;  ///< Where those not yet taken start, with the last name first.
};

struct Frame {
  Names names;
  std::string name;
  std::size_t path_size = 0;
  struct stat status {};
};

/// The walk, over `names` in `root`.
Result<> walk_names(const sys::Dir& root, Names names, const Visitor& visitor, int access) {
  const ChangeClock clock;
  std::int64_t changed_directories = 0;
  std::size_t name_bytes = names.bytes();
  Cursor cursor(root, access);
  std::vector<Frame> frames;
  frames.push_back({std::move(names)});
  std::string path;
  while (frames.size() > 1 || !frames.back().names.empty()) {
    path.resize(frames.back().path_size);
    if (frames.back().names.empty()) {
      const Frame done = std::move(frames.back());
      frames.pop_back();
      name_bytes -= done.names.bytes();
      TRY(cursor.ascend());
      if (visitor.leave)
        TRY(visitor.leave({cursor.dir(), done.name, path, done.status, cursor.depth()}));
      continue;
    }
    const std::string name = frames.back().names.take_first();
    path.append(path.empty() ? "" : "/").append(name);
    const Result<struct stat> status = cursor.dir().status(name);
    if (!status && has_changed(status.error())) continue;
    const struct stat found = TRY(status);
    const Entry entry{cursor.dir(), name, path, found, cursor.depth()};
    if (!TRY(visitor.visit(entry)) || !S_ISDIR(found.st_mode)) continue;
    changed_directories += clock.has_seen_change(found) ? 1 : -1;
    if (changed_directories > kMaxChangedDirectories) {
      return sys::fail(ErrorCode::SessionBusy, "directories kept changing while they were read",
                       "Try again when the session's commands have finished.");
    }
    Result<> entered = cursor.descend(name);
    if (!entered && entered.error().system_error == EXDEV && visitor.enters_mount &&
        visitor.enters_mount(entry)) {
      entered = cursor.descend(name, true);
    }
    if (entered) {
      frames.push_back({TRY(Names::of(cursor.dir(), visitor.max_name_bytes - name_bytes)), name,
                        path.size(), found});
      name_bytes += frames.back().names.bytes();
    } else {
      const bool is_mount = entered.error().system_error == EXDEV;
      if (!is_mount && !has_changed(entered.error())) return entered;
      if (is_mount && visitor.mount_point) visitor.mount_point();
      if (visitor.leave) TRY(visitor.leave(entry));
    }
  }
  return {};
}

Result<> unless_gone(Result<> removed) {
  return removed || removed.error().system_error == ENOENT ? Result<>() : removed;
}

}  // namespace

// The kernel stamps files from the coarse clock, which lags behind the exact one.
ChangeClock::ChangeClock() { clock_gettime(CLOCK_REALTIME_COARSE, &start_); }

bool ChangeClock::has_seen_change(const struct stat& status) const {
  const timespec& changed = status.st_ctim;
  // A time in the future comes from a clock that has since been set back.
  return std::tie(changed.tv_sec, changed.tv_nsec) >= std::tie(start_.tv_sec, start_.tv_nsec) &&
         changed.tv_sec <= std::time(nullptr) + 1;
}

bool is_closed(const Entry& entry, int access) {
  return S_ISDIR(entry.status.st_mode) && entry.status.st_uid != geteuid() &&
         faccessat(entry.parent.fd().get(), entry.name.c_str(), access, 0) < 0 && errno == EACCES;
}

Result<> walk(const sys::Dir& root, const Visitor& visitor, int access) {
  return walk_names(root, TRY(Names::of(root, visitor.max_name_bytes)), visitor, access);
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
  // A command may be refilling the tree, so try a few times before giving up.
  constexpr int kPasses = 4;
  Result<> removed;
  for (int pass = 0; pass < kPasses; ++pass) {
    removed = walk_names(parent, Names(name), remover, R_OK | W_OK | X_OK);
    if (removed) break;
  }
  return removed;
}

bool is_empty_dir(const sys::Dir& parent, const std::string& name) {
  const Result<sys::Dir> dir = parent.open_dir(name);
  return dir && Names::of(*dir, 0).has_value();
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
             return !is_closed(entry, X_OK);
           }}));
  return space;
}

}  // namespace hutch::tree
