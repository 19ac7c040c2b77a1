#include "isolation/namespaces/files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>

#include <climits>

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"
#include "isolation/namespaces/identity.hpp"
#include "isolation/namespaces/layout.hpp"
#include "isolation/namespaces/transfer.hpp"

namespace hutch::sandbox {
namespace {

FileInfo info_of(std::string name, const struct stat& status) {
  using enum FileInfo::Type;
  const mode_t mode = status.st_mode;
  const FileInfo::Type odd = S_ISLNK(mode) ? Symlink : Other;
  return {std::move(name), S_ISREG(mode) ? File : (S_ISDIR(mode) ? Directory : odd),
          static_cast<std::uint64_t>(status.st_size), mode & 07777, status.st_mtime};
}

Result<> expect_regular(mode_t mode, const std::string& path) {
  if (S_ISDIR(mode)) return sys::fail_errno("open", path, EISDIR);
  if (S_ISREG(mode)) return {};
  return sys::Failure(
      Error{ErrorCode::InvalidArgument, path + " is not a regular file", {}, EINVAL});
}

/// Inside, the kernel refuses to remove or replace a mount point. From another mount namespace it
/// would unmount it instead. A command cannot move one, so the answer stays true.
Result<> refuse_mount_point(const sys::Dir& dir, const std::string& name) {
  struct statx status {};
  if (statx(dir.fd().get(), name.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) < 0) {
    return errno == ENOENT ? Result<>() : sys::fail_errno("examine", dir.path_of(name));
  }
  if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) return {};
  return sys::fail_errno("remove or replace the mount point", dir.path_of(name), EBUSY);
}

/// A file that has no name until it is whole, where the filesystem can do that.
class Draft {
 public:
  Draft(const sys::Dir& dir, std::string name, sys::Owner user)
      : dir_(dir), name_(std::move(name)), user_(user) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (named_) unlinkat(dir_.fd().get(), draft_.c_str(), 0);
  }

  Result<> open(std::optional<mode_t> mode) {
    draft_ = ".hutch-draft-" + TRY(sys::random_name());
    const ActingAs acting = TRY(ActingAs::user(user_));

    if (const Result<struct stat> old = dir_.status(name_)) {
      TRY(expect_regular(old->st_mode, path()));
      TRY(sys::check(
          faccessat(dir_.fd().get(), name_.c_str(), W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW),
          "write", path()));
      mode = mode.value_or(old->st_mode & 0777);
    } else if (old.error().system_error != ENOENT) {
      return sys::Failure(old.error());
    }
    Result<sys::Fd> file = dir_.open_file(".", O_WRONLY | O_TMPFILE);
    named_ = !file && file.error().system_error == EOPNOTSUPP;
    if (named_) file = dir_.open_file(draft_, O_WRONLY | O_CREAT | O_EXCL);
    if (!file) return sys::fail_errno("write", path(), file.error().system_error);
    file_ = *std::move(file);
    return sys::check(fchmod(file_.get(), mode.value_or(0644)), "write", path());
  }

  Result<> append(std::string_view bytes) const {
    const ActingAs acting = TRY(ActingAs::user(user_));
    return sys::write_all(file_.get(), bytes, path());
  }

  [[nodiscard]] Result<std::size_t> append_from(int fd) const {
    const ActingAs acting = TRY(ActingAs::user(user_));
    return copy_in_kernel(fd, file_.get(), UINT64_MAX);
  }

  Result<> publish() {
    const ActingAs acting = TRY(ActingAs::user(user_));
    TRY(refuse_mount_point(dir_, name_));
    const int dir = dir_.fd().get();
    if (!std::exchange(named_, true)) {
      TRY(sys::check(
          linkat(AT_FDCWD, file_.proc_path().c_str(), dir, draft_.c_str(), AT_SYMLINK_FOLLOW),
          "write", path()));
    }
    return sys::check(renameat(dir, draft_.c_str(), dir, name_.c_str()), "write", path());
  }

 private:
  [[nodiscard]] std::string path() const { return dir_.path_of(name_); }

  const sys::Dir& dir_;
  std::string name_;
  sys::Owner user_;
  std::string draft_;
  bool named_ = false;
  sys::Fd file_;
};

}  // namespace

Result<std::string> inside_path(const std::string& path) {
  if (path.find('\0') != std::string::npos || path.size() >= PATH_MAX) {
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(path) + " is not a path");
  }
  std::string absolute = path.starts_with('/') ? "" : kWorkspace;
  for (const std::string_view part : sys::split(path, "/")) {
    if (part != ".") absolute.append("/").append(part);
  }
  return absolute.empty() ? "/" : absolute;
}

Result<std::uint64_t> write_whole(const sys::Dir& dir, const std::string& name,
                                  const Source& source, const SizeCheck& fits, sys::Owner user,
                                  std::optional<mode_t> mode) {
  Draft draft(dir, name, user);
  TRY(draft.open(mode));
  std::uint64_t total = 0;
  if (const int fd = descriptor_of(source); fd >= 0) {
    while (const std::size_t count = TRY(draft.append_from(fd))) TRY(fits(total += count));
  }
  TRY(pour(source, [&](std::string_view bytes) {
    return fits(total += bytes.size()).and_then([&] { return draft.append(bytes); });
  }));
  TRY(draft.publish());
  return total;
}

Result<sys::Fd> Files::open_own(const std::string& path, int flags) const {
  return sys::Fd::adopt(
      sys::open_resolved(root_.get(), path, flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS),
      "open", path);
}

Result<sys::Fd> Files::pin(const std::string& path, int flags) const {
  sys::Fd pinned = TRY(open_own(path, O_PATH | flags));
  // What /proc shows depends on who asks, and the asker here is a host process.
  struct statfs filesystem {};
  TRY(sys::check(fstatfs(pinned.get(), &filesystem), "examine", path));
  if (filesystem.f_type == PROC_SUPER_MAGIC) return sys::fail_errno("open", path, EACCES);
  return pinned;
}

Result<std::uint64_t> Files::read(const std::string& path, const Sink& sink) const {
  const sys::Fd file = TRY([&]() -> Result<sys::Fd> {
    const ActingAs acting = TRY(ActingAs::user(user_));
    const sys::Fd pinned = TRY(pin(path));
    TRY(expect_regular(TRY(pinned.status()).st_mode, path));
    return sys::Fd::adopt(::open(pinned.proc_path().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                          "open", path);
  }());
  // Only what is there now, however fast a command appends.
  const auto size = static_cast<std::uint64_t>(TRY(file.status()).st_size);
  std::uint64_t copied = 0;
  while (const std::size_t count = copy_in_kernel(file.get(), descriptor_of(sink), size - copied))
    copied += count;
  return copied + TRY(pour(source_of(file.get()), sink, size - copied));
}

Result<sys::Dir> Files::make_dirs(const std::string& path) const {
  if (Result<sys::Fd> existing = pin(path, O_DIRECTORY))
    return sys::Dir(*std::move(existing), path);
  sys::Dir dir(TRY(pin("/")), "/");
  for (const std::string_view part : sys::split(path, "/")) {
    const std::string next = dir.path_of(part);
    TRY(dir.make_dir_if_missing(std::string(part), 0755));
    dir = sys::Dir(TRY(pin(next, O_DIRECTORY)), next);
  }
  return dir;
}

Result<std::pair<sys::Dir, std::string>> Files::place_to_write(std::string path) const {
  const ActingAs acting = TRY(ActingAs::user(user_));
  constexpr int kMaxLinks = 40;
  for (int followed = 0; followed < kMaxLinks; ++followed) {
    std::string name = sys::name_of(path);
    if (name.empty() || name == "..") return sys::fail_errno("write", path, EISDIR);
    sys::Dir dir = TRY(make_dirs(sys::parent_of(path)));
    const Result<std::string> link = dir.read_link(name);
    if (!link) return std::pair{std::move(dir), std::move(name)};
    path = TRY(inside_path(link->starts_with('/') ? *link : dir.path_of(*link)));
  }
  return sys::fail_errno("write", path, ELOOP);
}

Result<std::uint64_t> Files::write(const std::string& path, const Source& source,
                                   const SizeCheck& fits) const {
  const auto [dir, name] = TRY(place_to_write(path));
  return write_whole(dir, name, source, fits, user_);
}

Result<std::vector<FileInfo>> Files::list(const std::string& path) const {
  const ActingAs acting = TRY(ActingAs::user(user_));
  const sys::Dir dir(TRY(pin(path, O_DIRECTORY)), path);
  std::vector<FileInfo> files;
  for (sys::Dir::Entry& entry : TRY(dir.entries())) {
    if (const auto status = dir.status(entry.name))
      files.push_back(info_of(std::move(entry.name), *status));
  }
  std::ranges::sort(files, {}, &FileInfo::name);
  return files;
}

Result<FileInfo> Files::stat(const std::string& path) const {
  const ActingAs acting = TRY(ActingAs::user(user_));
  return info_of(sys::name_of(path), TRY(TRY(pin(path, O_NOFOLLOW)).status()));
}

Result<> Files::remove(const std::string& path) const {
  const std::string name = sys::name_of(path);
  if (name.empty() || name == "..")
    return sys::fail(ErrorCode::InvalidArgument, "cannot remove " + path);
  const ActingAs acting = TRY(ActingAs::user(user_));
  const sys::Dir parent(TRY(pin(sys::parent_of(path), O_DIRECTORY)), sys::parent_of(path));
  TRY(parent.status(name));
  return tree::remove(parent, name, refuse_mount_point);
}

}  // namespace hutch::sandbox
