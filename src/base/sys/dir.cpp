#include "base/sys/dir.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/sys/random.hpp"

namespace hutch::sys {

long open_resolved(int dir, const std::string& path, int flags, mode_t mode, unsigned resolve) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const open_how how{.flags = static_cast<unsigned>(flags | O_CLOEXEC),
                     .mode = creates ? mode : 0,
                     .resolve = resolve};
  // EAGAIN: a rename anywhere on the host made the kernel unsure that ".." stayed inside.
  constexpr int kAttempts = 64;
  long opened = -1;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    opened = retry([&] { return syscall(SYS_openat2, dir, path.c_str(), &how, sizeof how); });
    if (opened >= 0 || errno != EAGAIN) break;
  }
  return opened;
}

Result<Dir> Dir::open(const std::string& path) {
  return Dir(TRY(Fd::open(path, O_RDONLY | O_DIRECTORY)), path);
}

std::string Dir::path_of(std::string_view name) const {
  std::string joined = path_;
  if (!joined.ends_with('/')) joined += '/';
  return joined.append(name);
}

Result<Fd> Dir::open_file(const std::string& path, int flags, mode_t mode) const {
  const long opened =
      open_resolved(fd_.get(), path, flags, mode, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  if (opened < 0) return fail_errno("open", path_of(path));
  return Fd(static_cast<int>(opened));
}

Result<Dir> Dir::open_dir(const std::string& path) const {
  return Dir(TRY(open_file(path, O_RDONLY | O_DIRECTORY)), path_of(path));
}

Result<std::string> Dir::read(const std::string& path, std::size_t limit) const {
  const Fd file = TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  return read_all(file.get(), path_of(path), limit);
}

Result<> Dir::write_control(const std::string& path, std::string_view value) const {
  const Fd file = TRY(open_file(path, O_WRONLY));
  return write_all(file.get(), value, path_of(path));
}

Result<struct stat> Dir::status(const std::string& name) const {
  struct stat status {};
  if (fstatat(fd_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) {
    return fail_errno("examine", path_of(name));
  }
  return status;
}

Result<std::string> Dir::read_link(const std::string& name) const {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlinkat(fd_.get(), name.c_str(), target.data(), target.size());
  if (size < 0) return fail_errno("read the link", path_of(name));
  return std::string(target.data(), size);
}

Result<> Dir::make_dir(const std::string& name, mode_t mode) const {
  if (mkdirat(fd_.get(), name.c_str(), mode) < 0) return fail_errno("create", path_of(name));
  return {};
}

Result<> Dir::make_dir_if_missing(const std::string& name, mode_t mode) const {
  const Result<> made = make_dir(name, mode);
  return made || made.error().system_error == EEXIST ? Result<>() : made;
}

Result<Dir> Dir::make_and_open_dir(const std::string& name, mode_t mode) const {
  TRY(make_dir(name, mode));
  return open_dir(name);
}

Result<> Dir::create_file(const std::string& name, std::string_view content, mode_t mode) const {
  const Fd file = TRY(open_file(name, O_WRONLY | O_CREAT | O_EXCL, mode));
  return write_all(file.get(), content, path_of(name));
}

Result<> Dir::remove_file(const std::string& name) const {
  if (unlinkat(fd_.get(), name.c_str(), 0) < 0) return fail_errno("remove", path_of(name));
  return {};
}

Result<> Dir::remove_empty_dir(const std::string& name) const {
  if (unlinkat(fd_.get(), name.c_str(), AT_REMOVEDIR) < 0) {
    return fail_errno("remove", path_of(name));
  }
  return {};
}

Result<> Dir::replace_file(const std::string& name, std::string_view content) const {
  const std::string draft = ".draft-" + TRY(random_name());
  const Result<> replaced = [&]() -> Result<> {
    const Fd file = TRY(open_file(draft, O_WRONLY | O_CREAT | O_EXCL));
    TRY(write_all(file.get(), content, path_of(name)));
    TRY(check(fsync(file.get()), "write", path_of(name)));
    TRY(check(renameat(fd_.get(), draft.c_str(), fd_.get(), name.c_str()), "replace",
              path_of(name)));
    return check(fsync(fd_.get()), "write", path_);
  }();
  if (!replaced) unlinkat(fd_.get(), draft.c_str(), 0);
  return replaced;
}

Result<std::vector<Dir::Entry>> Dir::entries() const {
  std::vector<Entry> found;
  TRY(for_each_entry([&](std::string_view name, unsigned char type) -> Result<> {
    found.push_back({std::string(name), type});
    return {};
  }));
  return found;
}

Result<> Dir::for_each_entry(
    const std::function<Result<>(std::string_view, unsigned char)>& take) const {
  // A descriptor of its own, because the read position is shared between threads.
  const Fd listing = TRY(open_file(".", O_RDONLY | O_DIRECTORY));
  alignas(dirent64) std::array<char, 8192> block;
  while (true) {
    const ssize_t size = getdents64(listing.get(), block.data(), block.size());
    if (size <= 0) return check(size, "list", path_);
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&block[offset]);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") TRY(take(name, entry->d_type));
      offset += entry->d_reclen;
    }
  }
}

}  // namespace hutch::sys
