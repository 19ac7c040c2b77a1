#include "isolation/namespaces/files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/sys/text.hpp"
#include "base/sys/transfer.hpp"
#include "base/tree/walk.hpp"
#include "base/wire/plan.hpp"
#include "isolation/identity.hpp"
#include "isolation/paths.hpp"

namespace hutch::isolation::namespaces {
namespace {

constexpr std::size_t kMostListed = 250'000;
constexpr std::size_t kMostNameBytes = 16 << 20;

/// A hidden path is covered by a read-only file or directory that has no permissions.
bool is_guarded(const sys::Fd& file, bool hidden) {
  struct statfs filesystem {};
  const Result<struct stat> status = file.status();
  return status && fstatfs(file.get(), &filesystem) == 0 && (filesystem.f_flags & ST_RDONLY) != 0 &&
         (!hidden || ((status->st_mode & ACCESSPERMS) == 0 && filesystem.f_type == TMPFS_MAGIC));
}

Result<> expect_writable_mount(const sys::Dir& dir, const std::string& path) {
  struct statfs filesystem {};
  TRY(sys::check(fstatfs(dir.fd().get(), &filesystem), "examine", path));
  return (filesystem.f_flags & ST_RDONLY) == 0 ? Result<>() : sys::fail_errno("move", path, EROFS);
}

}  // namespace

FileInfo::Type Files::type_of(mode_t mode) {
  using enum FileInfo::Type;
  if (S_ISLNK(mode)) return Symlink;
  if (S_ISDIR(mode)) return Directory;
  return S_ISREG(mode) ? File : Other;
}

FileInfo Files::info_of(std::string name, const struct stat& status) const {
  constexpr std::uint32_t kNobody = 65534;
  FileInfo file{
      std::move(name),        type_of(status.st_mode), static_cast<std::uint64_t>(status.st_size),
      status.st_mode & 07777, status.st_mtime,         status.st_uid,
      status.st_gid};
  // On an image this runs in the sandbox's user namespace. Elsewhere only one user is mapped.
  if (rights_.user_namespace()) return file;
  const sys::Owner user = rights_.user().value_or(sys::Owner{geteuid(), getegid()});
  file.uid = file.uid == user.uid ? wire::kUserId : kNobody;
  file.gid = file.gid == user.gid ? wire::kUserId : kNobody;
  return file;
}

Result<sys::Fd> Files::open_own(const std::string& path, int flags) const {
  return sys::Fd::adopt(
      sys::open_resolved(root_.get(), path, flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS),
      "open", path);
}

Result<> Files::check_mounted() const {
  struct statx status {};
  const int found =
      statx(root_.get(), kWorkspace + 1, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, 0, &status);
  if (found < 0 && errno == ENOMEM) return sys::fail_errno("examine", kWorkspace);
  // Linux 7.3 may refuse to look in the root of a dead sandbox at all.
  if (found < 0 || (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) return stopped();
  return {};
}

Result<sys::Fd> Files::pin(const std::string& path, int flags) const {
  Result<sys::Fd> found = open_own(path, O_PATH | flags);
  TRY(check_mounted());
  sys::Fd pinned = TRY(std::move(found));
  // What /proc shows depends on who asks, and the asker here is a host process.
  struct statfs filesystem {};
  TRY(sys::check(fstatfs(pinned.get(), &filesystem), "examine", path));
  if (filesystem.f_type == PROC_SUPER_MAGIC) return sys::fail_errno("open", path, EACCES);
  return pinned;
}

Result<sys::Fd> Files::open_to_read(const std::string& path) const {
  return rights_.use([&] { return open_as_user(path); });
}

Result<sys::Fd> Files::open_as_user(const std::string& path) const {
  const sys::Fd pinned = TRY(pin(path));
  TRY(expect_regular(TRY(pinned.status()).st_mode, path));
  return sys::Fd::adopt(::open(pinned.proc_path().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                        "open", path);
}

Result<OpenFile> Files::open(const std::string& path) const {
  auto file = std::make_shared<sys::Fd>(TRY(open_to_read(path)));
  const struct stat status = TRY(file->status());
  return OpenFile{static_cast<std::uint64_t>(status.st_size),
                  static_cast<std::uint64_t>(status.st_blocks) * 512,
                  status.st_ino ^ (static_cast<std::uint64_t>(status.st_dev) << 40),
                  [file](std::span<char> buffer) { return source_of(file->get())(buffer); }};
}

Result<std::string> Files::read_link(const std::string& path) const {
  return rights_.use([&]() -> Result<std::string> {
    return sys::Dir(TRY(pin(path, O_NOFOLLOW)), path).read_link("");
  });
}

Result<> Files::make_directory(const std::string& path) const {
  return rights_.use([&]() -> Result<> {
    TRY(make_dirs(path));
    return {};
  });
}

Result<> Files::make_symlink(const std::string& path, const std::string& target) const {
  return rights_.use([&]() -> Result<> {
    return replace_symlink(TRY(make_dirs(sys::parent_of(path))), sys::name_of(path), target);
  });
}

Result<std::uint64_t> Files::read(const std::string& path, const Sink& sink) const {
  const sys::Fd file = TRY(open_to_read(path));
  // Only what is there now, however fast a command appends.
  const auto size = static_cast<std::uint64_t>(TRY(file.status()).st_size);
  std::uint64_t copied = 0;
  while (const std::size_t count =
             sys::copy_in_kernel(file.get(), sys::descriptor_of(sink), size - copied))
    copied += count;
  return copied + TRY(sys::pour(source_of(file.get()), sink, size - copied));
}

Result<sys::Dir> Files::make_dirs(const std::string& path) const {
  if (Result<sys::Fd> existing = pin(path, O_DIRECTORY))
    return sys::Dir(*std::move(existing), path);
  sys::Dir dir(TRY(pin("/")), "/");
  for (const std::string_view part : sys::split(path, "/")) {
    const std::string next = dir.path_of(part);
    const Result<> made = dir.make_dir_if_missing(std::string(part), 0755);
    TRY(check_mounted());
    TRY(made);
    dir = sys::Dir(TRY(pin(next, O_DIRECTORY)), next);
  }
  return dir;
}

Result<std::pair<sys::Dir, std::string>> Files::place_to_write(std::string path) const {
  return rights_.use([&]() -> Result<std::pair<sys::Dir, std::string>> {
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
  });
}

Result<std::uint64_t> Files::write(const std::string& path, const Source& source,
                                   const SizeCheck& fits, const Attributes& attributes) const {
  const auto [dir, name] = TRY(place_to_write(path));
  struct statfs filesystem {};
  TRY(sys::check(fstatfs(dir.fd().get(), &filesystem), "examine", path));
  Result<std::uint64_t> written = write_whole(dir, name, source, fits, rights_, attributes);
  // /tmp and /dev/shm go with their sandbox.
  // The next sandbox has a new overlay, which would not notice a write through this one.
  const bool goes = filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
  if (goes && !check_mounted()) return stopped_during_write();
  return written;
}

Result<std::vector<FileInfo>> Files::list(const std::string& path) const {
  return rights_.use([&] { return list_as_user(path); });
}

Result<std::vector<FileInfo>> Files::list_as_user(const std::string& path) const {
  const sys::Dir dir(TRY(pin(path, O_DIRECTORY)), path);
  std::vector<FileInfo> files;
  std::size_t name_bytes = 0;
  const auto add = [&](std::string_view name, unsigned char /*type*/) -> Result<> {
    name_bytes += name.size();
    if (files.size() == kMostListed || name_bytes > kMostNameBytes) {
      return sys::fail(ErrorCode::TooLarge,
                       path + " has more than 250,000 entries, or 16MiB of names",
                       "List it with a command, such as `ls | head`.");
    }
    const Result<struct stat> status = dir.status(std::string(name));
    if (status) files.push_back(info_of(std::string(name), *status));
    if (status && S_ISLNK(status->st_mode)) {
      files.back().target = dir.read_link(files.back().name).value_or("");
      name_bytes += files.back().target.size();
    }
    // A command may have just removed it.
    return status || status.error().system_error == ENOENT ? Result<>()
                                                           : sys::Failure(status.error());
  };
  const Result<> listed = dir.for_each_entry(add);
  TRY(check_mounted());
  TRY(listed);
  std::ranges::sort(files, {}, &FileInfo::name);
  return files;
}

Result<tree::Listing> Files::list_tree(const std::string& path) const {
  const sys::Dir top(TRY(pin(path)), path);
  // A directory above a protected path is mounted on itself, and is still part of the workspace.
  const auto is_same_tree = [&, device = TRY(top.fd().status()).st_dev](const tree::Entry& entry) {
    return entry.status.st_dev == device && top.path_of(entry.path) != kUploads;
  };
  Result<tree::Listing> listing = tree::Listing::of(top, is_same_tree);
  TRY(check_mounted());
  return listing;
}

Result<Sink> Files::create(const std::string& path) const {
  return rights_.use([&]() -> Result<Sink> {
    const sys::Dir dir = TRY(make_dirs(sys::parent_of(path)));
    auto file = std::make_shared<sys::Fd>(
        TRY(dir.open_file(sys::name_of(path), O_WRONLY | O_CREAT | O_EXCL, 0644)));
    return [file, path, user = rights_.user()](std::string_view bytes) -> Result<> {
      const auto writer = TRY(act_as(user));
      return sys::write_all(file->get(), bytes, path);
    };
  });
}

// An image's user need not have a home directory.
std::string Files::state_directory() const {
  return std::string(rights_.user_namespace() ? kVarTmp : kHome) + "/.hutch";
}

bool Files::is_nearly_full(const std::string& path) const {
  constexpr std::uint64_t kMargin = 256 << 10;
  const Result<sys::Fd> dir = open_own(path, O_PATH);
  struct statfs room {};
  return dir && fstatfs(dir->get(), &room) == 0 &&
         ((room.f_files > 0 && room.f_ffree == 0) ||
          room.f_bavail * room.f_bsize <
              std::min<std::uint64_t>(kMargin, room.f_blocks * room.f_bsize / 8));
}

bool Files::lacks_guard(const std::string& path, bool hidden) const {
  const Result<sys::Fd> workspace = open_own(kWorkspace, O_PATH);
  if (!workspace) return false;
  const sys::Fd found(
      static_cast<int>(sys::open_resolved(workspace->get(), path, O_PATH, 0, RESOLVE_BENEATH)));
  return found && !is_guarded(found, hidden);
}

bool Files::is_hidden(const std::string& path) const {
  const Result<sys::Fd> found = open_own(path, O_PATH);
  return found && is_guarded(*found, true);
}

Result<FileInfo> Files::stat(const std::string& path) const {
  return rights_.use([&] { return stat_as_user(path); });
}

Result<FileInfo> Files::stat_as_user(const std::string& path) const {
  const sys::Dir itself(TRY(pin(path, O_NOFOLLOW)), path);
  FileInfo file = info_of(sys::name_of(path), TRY(itself.fd().status()));
  if (file.type == FileInfo::Type::Symlink) file.target = TRY(itself.read_link(""));
  return file;
}

Result<> Files::remove(const std::string& path) const {
  const std::string name = sys::name_of(path);
  if (name.empty() || name == "..")
    return sys::fail(ErrorCode::InvalidArgument, "cannot remove " + path);
  return rights_.use([&]() -> Result<> {
    const sys::Dir parent(TRY(pin(sys::parent_of(path), O_DIRECTORY)), sys::parent_of(path));
    const Result<struct stat> found = parent.status(name);
    TRY(check_mounted());
    TRY(found);
    return tree::remove(parent, name, [&](const sys::Dir& dir, const std::string& entry) {
      return refuse_mount_point(dir, entry).and_then([&] { return check_mounted(); });
    });
  });
}

Result<> Files::rename(const std::string& from, const std::string& to) const {
  for (const std::string& path : {from, to}) {
    if (const std::string name = sys::name_of(path); name.empty() || name == "..")
      return sys::fail(ErrorCode::InvalidArgument, "cannot move or replace " + path);
  }
  const std::string old_name = sys::name_of(from);
  const std::string new_name = sys::name_of(to);
  return rights_.use([&]() -> Result<> {
    const sys::Dir old_dir(TRY(pin(sys::parent_of(from), O_DIRECTORY)), sys::parent_of(from));
    const Result<struct stat> found = old_dir.status(old_name);
    TRY(check_mounted());
    TRY(found);
    TRY(expect_writable_mount(old_dir, from));
    TRY(refuse_mount_point(old_dir, old_name));
    const sys::Dir new_dir = TRY(make_dirs(sys::parent_of(to)));
    TRY(expect_writable_mount(new_dir, from + " to " + to));
    TRY(refuse_mount_point(new_dir, new_name));
    TRY(check_mounted());
    Result<> moved = sys::check(
        renameat(old_dir.fd().get(), old_name.c_str(), new_dir.fd().get(), new_name.c_str()),
        "move", from + " to " + to);
    if (!moved && moved.error().system_error == EXDEV)
      moved.error().hint = "It has to be copied, so move it with the command `mv`.";
    return moved;
  });
}

}  // namespace hutch::isolation::namespaces
