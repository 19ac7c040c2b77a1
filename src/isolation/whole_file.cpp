#include "isolation/whole_file.hpp"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transfer.hpp"

namespace hutch::isolation {
namespace {

/// A file that has no name until it is whole, where the filesystem can do that.
class Draft {
 public:
  Draft(const sys::Dir& dir, std::string name, const Rights& rights)
      : dir_(dir), name_(std::move(name)), rights_(rights) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (named_) (void)rights_.use([&] { return dir_.remove_file(draft_); });
  }

  Result<> open(const Attributes& attributes) {
    mode_t mode = attributes.mode.value_or(0644);
    bool is_exact = !attributes.obeys_umask;
    draft_ = ".hutch-draft-" + TRY(sys::random_name());
    if (const Result<struct stat> old = dir_.status(name_)) {
      TRY(expect_regular(old->st_mode, path()));
      TRY(sys::check(
          faccessat(dir_.fd().get(), name_.c_str(), W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW),
          "write", path()));
      is_exact = true;
      const mode_t own = old->st_mode & 0777;
      if (!attributes.mode) mode = own;
      if (attributes.keeps_access) mode = (own & 0666) | ((own >> 2) & mode & 0111);
    } else if (old.error().system_error != ENOENT) {
      return sys::Failure(old.error());
    }
    const mode_t at_first = is_exact ? 0600 : mode;
    Result<sys::Fd> file = dir_.open_file(".", O_WRONLY | O_TMPFILE, at_first);
    named_ = !file && file.error().system_error == EOPNOTSUPP;
    if (named_) file = dir_.open_file(draft_, O_WRONLY | O_CREAT | O_EXCL, at_first);
    if (!file) return sys::fail_errno("write", path(), file.error().system_error);
    file_ = *std::move(file);
    for (const auto& [name, value] : attributes.extended) TRY(set_attribute(name, value));
    return is_exact ? sys::check(fchmod(file_.get(), mode), "write", path()) : Result<>();
  }

  Result<> append(std::string_view bytes) const {
    const auto acting = TRY(act_as(rights_.user()));
    return sys::write_all(file_.get(), bytes, path());
  }

  [[nodiscard]] Result<std::size_t> append_from(int fd) const {
    const auto acting = TRY(act_as(rights_.user()));
    return sys::copy_in_kernel(fd, file_.get(), UINT64_MAX);
  }

  Result<> publish(std::optional<std::int64_t> modified) {
    TRY(refuse_mount_point(dir_, name_));
    const std::array times{timespec{0, UTIME_OMIT}, timespec{modified.value_or(0), 0}};
    if (modified) TRY(sys::check(futimens(file_.get(), times.data()), "write", path()));
    const int dir = dir_.fd().get();
    if (!std::exchange(named_, true)) {
      TRY(sys::check(
          linkat(AT_FDCWD, file_.proc_path().c_str(), dir, draft_.c_str(), AT_SYMLINK_FOLLOW),
          "write", path()));
    }
    TRY(sys::check(renameat(dir, draft_.c_str(), dir, name_.c_str()), "write", path()));
    named_ = false;
    return {};
  }

 private:
  [[nodiscard]] std::string path() const { return dir_.path_of(name_); }

  Result<> set_attribute(const std::string& name, const std::string& value) const {
    const std::string whole = std::string(kUserAttribute) + name;
    const bool is_name = name.find('\0') == std::string::npos;
    if (is_name && fsetxattr(file_.get(), whole.c_str(), value.data(), value.size(), 0) == 0)
      return {};
    Error error = sys::fail_errno("set the attribute " + sys::quoted(name) + " of", path(),
                                  is_name ? errno : EINVAL)
                      .value();
    if (sys::contains(std::array{EINVAL, ERANGE, E2BIG, EOPNOTSUPP}, error.system_error))
      error.code = ErrorCode::InvalidArgument;
    return sys::Failure(std::move(error));
  }

  const sys::Dir& dir_;
  std::string name_;
  const Rights& rights_;
  std::string draft_;
  bool named_ = false;
  sys::Fd file_;
};

}  // namespace

Result<> expect_regular(mode_t mode, const std::string& path) {
  if (S_ISDIR(mode)) return sys::fail_errno("open", path, EISDIR);
  if (S_ISREG(mode)) return {};
  return sys::Failure(
      Error{ErrorCode::InvalidArgument, path + " is not a regular file", {}, EINVAL});
}

Result<> refuse_mount_point(const sys::Dir& dir, const std::string& name) {
  struct statx status {};
  if (statx(dir.fd().get(), name.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) < 0) {
    return errno == ENOENT ? Result<>() : sys::fail_errno("examine", dir.path_of(name));
  }
  if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) return {};
  return sys::fail_errno("remove or replace the mount point", dir.path_of(name), EBUSY);
}

Result<> replace_symlink(const sys::Dir& dir, const std::string& name, const std::string& target) {
  if (const Result<struct stat> old = dir.status(name);
      old && (S_ISLNK(old->st_mode) || S_ISREG(old->st_mode))) {
    if (dir.read_link(name) == target) return {};
    TRY(refuse_mount_point(dir, name));
    TRY(dir.remove_file(name));
  }
  return sys::check(symlinkat(target.c_str(), dir.fd().get(), name.c_str()), "create",
                    dir.path_of(name));
}

Result<std::uint64_t> write_whole(const sys::Dir& dir, const std::string& name,
                                  const Source& source, const SizeCheck& fits, const Rights& rights,
                                  const Attributes& attributes) {
  Draft draft(dir, name, rights);
  TRY(rights.use([&] { return draft.open(attributes); }));
  std::uint64_t total = 0;
  if (const int fd = sys::descriptor_of(source); fd >= 0) {
    while (const std::size_t count = TRY(draft.append_from(fd)))
      TRY(fits.while_writing(total += count));
  }
  TRY(sys::pour(source, [&](std::string_view bytes) {
    return fits.while_writing(total += bytes.size()).and_then([&] { return draft.append(bytes); });
  }));
  const sys::Fd lock = fits.when_whole ? TRY(fits.when_whole(total)) : sys::Fd();
  TRY(rights.use([&] { return draft.publish(attributes.modified); }));
  return total;
}

}  // namespace hutch::isolation
