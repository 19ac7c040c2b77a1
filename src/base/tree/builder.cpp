#include "base/tree/builder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/sys/text.hpp"

namespace hutch::tree {
namespace {

bool is_name(std::string_view name) { return !name.empty() && name != "." && name != ".."; }

sys::Failure misplaced(std::string_view path) {
  return sys::fail(ErrorCode::InvalidArchive, sys::quoted(path) + " is not inside the tree");
}

}  // namespace

Builder::Builder(const sys::Dir& root, sys::Owner owner)
    : root_(root), owner_(owner), cursor_(root, W_OK | X_OK) {}

Result<> Builder::add(const Item& item, const std::function<Result<>(const sys::Fd&)>& fill) {
  const std::string name = sys::name_of(item.path);
  const std::string_view parent = item.path.substr(0, item.path.size() - name.size());
  while (path_.size() > parent.size()) TRY(leave());
  if (path_ != parent || !is_name(name)) return misplaced(item.path);

  const sys::Dir& dir = cursor_.dir();
  if (S_ISDIR(item.mode)) {
    TRY(dir.make_dir(name));
    open_.push_back({name, path_.size(), item.mode, item.modified});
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
  }
  return stamp(name, item.mode & ~(S_ISUID | S_ISGID), item.modified);
}

Result<> Builder::finish() {
  while (!open_.empty()) TRY(leave());
  return {};
}

Result<> Builder::leave() {
  const Open done = std::move(open_.back());
  open_.pop_back();
  path_.resize(done.path_size);
  TRY(cursor_.ascend());
  return stamp(done.name, done.mode, done.modified);
}

Result<> Builder::link(const std::string& name, std::string_view earlier) const {
  Cursor source(root_, X_OK);
  std::string last;
  for (const std::string_view part : sys::split(earlier, "/")) {
    if (!is_name(part)) return misplaced(earlier);
    if (!last.empty()) TRY(source.descend(last));
    last = part;
  }
  return sys::check(
      linkat(source.dir().fd().get(), last.c_str(), cursor_.dir().fd().get(), name.c_str(), 0),
      "link", name);
}

Result<> Builder::stamp(const std::string& name, mode_t mode, timespec modified) const {
  const int dir = cursor_.dir().fd().get();
  const std::array times{modified, modified};
  if (owner_.uid != geteuid()) {
    TRY(sys::check(fchownat(dir, name.c_str(), owner_.uid, owner_.gid, AT_SYMLINK_NOFOLLOW),
                   "set the owner of", name));
  }
  if (!S_ISLNK(mode))
    TRY(sys::check(fchmodat(dir, name.c_str(), mode & 07777, 0), "set the mode of", name));
  return sys::check(utimensat(dir, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
                    "set the time of", name);
}

}  // namespace hutch::tree
