#include "init/named_path.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/sys/unwatched.hpp"

namespace hutch::init {

NamedPath NamedPath::parent() const {
  const std::size_t slash = name_.rfind('/', name_.find_last_not_of('/'));
  return {thread_, dir_, slash == std::string::npos ? "." : name_.substr(0, slash + 1), trusted_};
}

int NamedPath::access_error(int mode, bool follow) const {
  const std::string path = name_.starts_with('/') ? name_ : thread_.link_to(dir_) + "/" + name_;
  const int flags = AT_EACCESS | (follow ? 0 : AT_SYMLINK_NOFOLLOW);
  return sys::unwatched(SYS_faccessat2, AT_FDCWD, path.c_str(), mode, flags) < 0 ? errno : 0;
}

Result<sys::Fd> NamedPath::find(bool follow) const {
  const sys::Fd start =
      name_.starts_with('/') ? sys::Fd() : TRY(sys::Fd::open(thread_.link_to(dir_), O_PATH));
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  if (!follow) how.flags |= O_NOFOLLOW;
  return sys::Fd::adopt(trusted_.call(SYS_openat2, start.get(), name_.c_str(), &how, sizeof how),
                        {});
}

bool NamedPath::is_mounted_with(unsigned long flag, bool follow) const {
  const Result<sys::Fd> file = find(follow);
  struct statfs mount {};
  return file && fstatfs(file->get(), &mount) == 0 && (mount.f_flags & flag) != 0;
}

bool NamedPath::is_read_only(int error, bool follow) const {
  // access(2) looks at a file's mode before its mount.
  return (error == EROFS || error == EACCES) && is_mounted_with(ST_RDONLY, follow);
}

mode_t NamedPath::mode() const {
  return find().and_then(&sys::Fd::status).value_or((struct stat){}).st_mode;
}

bool NamedPath::is_in_read_only_directory() const {
  const NamedPath directory = parent();
  return directory.is_read_only(directory.access_error(W_OK));
}

bool NamedPath::refuses_change(bool follow) const {
  return is_read_only(access_error(W_OK, follow), follow);
}

bool NamedPath::refuses_write(bool creates) const {
  const int error = access_error(W_OK);
  return error == ENOENT ? creates && refuses_creation() : is_read_only(error) && !S_ISDIR(mode());
}

bool NamedPath::refuses_creation() const { return is_in_read_only_directory() && !find(false); }

bool NamedPath::refuses_replacement() const {
  // An entry is judged by its own mount: /tmp is writable, though the directory above it is not.
  const int error = access_error(W_OK, false);
  return error == ENOENT ? is_in_read_only_directory() : is_read_only(error, false);
}

bool NamedPath::refuses_execution() const {
  if (access_error(X_OK) != EACCES) return false;
  const mode_t found = mode();
  return S_ISREG(found) && (found & S_IXUSR) != 0 && is_mounted_with(ST_NOEXEC, true);
}

}  // namespace hutch::init
