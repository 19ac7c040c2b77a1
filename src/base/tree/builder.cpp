#include "base/tree/builder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"

namespace hutch::tree {
namespace {

/// Holds an extra link to each deep file that has several, until the tree is finished.
constexpr std::string_view kShortcuts = "volume.links";

bool is_name(std::string_view name) { return !name.empty() && name != "." && name != ".."; }

sys::Failure misplaced(std::string_view path) {
  return sys::fail(ErrorCode::InvalidArchive, sys::quoted(path) + " is not inside the tree");
}

/// Has the kernel follow as much of the path as it can in each call.
Result<sys::Dir> open_deep(const sys::Dir& root, std::string_view path) {
  sys::Dir reached;
  do {
    const std::size_t size = path.size() < PATH_MAX ? path.size() : path.rfind('/', PATH_MAX - 1);
    const std::string part = path.empty() ? "." : std::string(path.substr(0, size));
    reached = sys::Dir(TRY((reached ? reached : root).open_file(part, O_PATH | O_DIRECTORY)), ".");
    path.remove_prefix(size < path.size() ? size + 1 : path.size());
  } while (!path.empty());
  return reached;
}

}  // namespace

Builder::Builder(const sys::Dir& root, sys::Owner owner)
    : root_(root), owner_(owner), cursor_(root, W_OK | X_OK) {}

Builder::Builder(const sys::Dir& root, const Layering& layering)
    : root_(root), layering_(layering), cursor_(root, W_OK | X_OK) {}

Result<> Builder::check_place(const Item& item) const {
  const std::string name = sys::name_of(item.path);
  const std::string_view parent = item.path.substr(0, item.path.size() - name.size());
  if (!path_.starts_with(parent) || !is_name(name)) return misplaced(item.path);
  if (S_ISREG(item.mode) && !item.link.empty() &&
      (item.link.starts_with('/') || !std::ranges::all_of(sys::split(item.link, "/"), is_name))) {
    return misplaced(item.link);
  }
  return {};
}

Result<> Builder::add(const Item& item, const Fill& fill) {
  const std::string name = sys::name_of(item.path);
  while (path_.size() > item.path.size() - name.size()) TRY(leave());

  const sys::Dir& dir = cursor_.dir();
  const sys::Owner owner = layering_ ? layering_->stored(item.owner) : owner_;
  const auto set_attributes = [&] {
    return layering_ ? layering_->write(dir, name, item.mode, item.attributes) : Result<>();
  };
  if (S_ISCHR(item.mode) && layering_)
    return sys::check(mknodat(dir.fd().get(), name.c_str(), S_IFCHR, 0), "create", name);
  if (S_ISDIR(item.mode)) {
    TRY(dir.make_dir(name));
    TRY(set_attributes());
    open_.push_back({name, path_.size(), item.mode, item.modified, owner});
    path_ += name + "/";
    return cursor_.descend(name);
  }
  if (S_ISLNK(item.mode)) {
    TRY(sys::check(symlinkat(item.link.c_str(), dir.fd().get(), name.c_str()), "create", name));
  } else if (S_ISFIFO(item.mode)) {
    TRY(sys::check(mkfifoat(dir.fd().get(), name.c_str(), 0600), "create", name));
  } else if (!item.link.empty()) {
    return link(name, item.link);
  } else {
    TRY(fill(TRY(dir.open_file(name, O_WRONLY | O_CREAT | O_EXCL))));
    TRY(set_attributes());
  }
  return stamp(name, item.mode & ~(S_ISUID | S_ISGID), item.modified, owner);
}

Result<> Builder::add_link(std::string_view path, const sys::Dir& source) {
  const std::string name = sys::name_of(path);
  while (path_.size() > path.size() - name.size()) TRY(leave());
  return sys::check(
      linkat(source.fd().get(), name.c_str(), cursor_.dir().fd().get(), name.c_str(), 0), "link",
      name);
}

Result<std::string> Builder::shortcut_to(const Item& item) {
  constexpr std::size_t kShallow = 32;
  constexpr std::size_t kShort = 512;
  if (cursor_.depth() <= kShallow && item.path.size() <= kShort) return std::string(item.path);
  if (shortcuts_ == 0) TRY(root_.make_dir(std::string(kShortcuts)));
  const std::string name = sys::name_of(item.path);
  std::string shortcut = std::string(kShortcuts) + "/" + std::to_string(++shortcuts_);
  TRY(sys::check(
      linkat(cursor_.dir().fd().get(), name.c_str(), root_.fd().get(), shortcut.c_str(), 0), "link",
      name));
  return shortcut;
}

Result<> Builder::finish() {
  while (!open_.empty()) TRY(leave());
  return shortcuts_ == 0 ? Result<>() : remove(root_, std::string(kShortcuts));
}

Result<> Builder::leave() {
  const Open done = std::move(open_.back());
  open_.pop_back();
  path_.resize(done.path_size);
  TRY(cursor_.ascend());
  return stamp(done.name, done.mode, done.modified, done.owner);
}

Result<> Builder::link(const std::string& name, std::string_view earlier) const {
  const std::string last = sys::name_of(earlier);
  const std::string_view parent = earlier.substr(0, earlier.size() - last.size());
  const int target = cursor_.dir().fd().get();
  const auto link_from = [&](const sys::Dir& source) {
    const int from = source.fd().get();
    if (linkat(from, last.c_str(), target, name.c_str(), 0) == 0) return Result<>();
    // If the file has as many links as the filesystem allows, the shortcut becomes the last one.
    if (errno == EMLINK && earlier.starts_with(kShortcuts) && shortcuts_ > 0)
      return sys::check(renameat(from, last.c_str(), target, name.c_str()), "link", name);
    return Result<>(sys::fail_errno("link", name));
  };
  Result<> linked = open_deep(root_, parent).and_then(link_from);
  if (linked || linked.error().system_error != EACCES) return linked;
  // A directory on the way has a mode that shuts its owner out, and a cursor can open it up.
  Cursor source(root_, X_OK);
  for (const std::string_view part : sys::split(parent, "/"))
    TRY(source.descend(std::string(part)));
  return link_from(source.dir());
}

Result<> Builder::stamp(const std::string& name, mode_t mode, timespec modified,
                        sys::Owner owner) const {
  const int dir = cursor_.dir().fd().get();
  const std::array times{modified, modified};
  if (layering_ || owner.uid != geteuid()) {
    TRY(sys::check(fchownat(dir, name.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW),
                   "set the owner of", name));
  }
  if (!S_ISLNK(mode))
    TRY(sys::check(fchmodat(dir, name.c_str(), mode & 07777, 0), "set the mode of", name));
  return sys::check(utimensat(dir, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
                    "set the time of", name);
}

}  // namespace hutch::tree
