#include "session/placeholders.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "base/sys/timed_lock.hpp"

namespace hutch::session {
namespace {

/// A time in 1970 that no real file has.
constexpr timespec kPlaceholderTime{12'344, 0};

Result<sys::Dir> open_parent(const std::string& path) {
  const std::string parent = sys::parent_of(path);
  const long opened =
      sys::open_resolved(AT_FDCWD, parent, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
  return sys::Dir(TRY(sys::Fd::adopt(opened, "open", parent)), parent);
}

/// A file appears whole, because the host's own programs may read it at any moment.
Result<> make_placeholder(const sys::Dir& parent, const std::string& name,
                          std::string_view content) {
  const int dir = parent.fd().get();
  const std::string made = content.empty() ? name : ".hutch-draft-" + TRY(sys::random_name());
  TRY(content.empty() ? parent.make_dir(made, 0755) : parent.create_file(made, content, 0644));
  const std::array times{kPlaceholderTime, kPlaceholderTime};
  const Result<> ready = [&]() -> Result<> {
    const sys::Fd file = TRY(parent.open_file(made, O_RDONLY | O_NONBLOCK));
    // The caller's umask must not close it to the workspace's owner.
    TRY(sys::check(fchmod(file.get(), content.empty() ? 0755 : 0644), "create", name));
    TRY(sys::check(futimens(file.get(), times.data()), "create", parent.path_of(name)));
    if (made == name) return {};
    return sys::check(renameat2(dir, made.c_str(), dir, name.c_str(), RENAME_NOREPLACE), "create",
                      parent.path_of(name));
  }();
  if (!ready && made != name) (void)parent.remove_file(made);
  return ready;
}

}  // namespace

bool is_placeholder(const struct stat& status) {
  return status.st_mtime == kPlaceholderTime.tv_sec &&
         (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && status.st_size <= 2));
}

Result<sys::Fd> hold_placeholder(const std::string& path, std::string_view content) {
  const sys::Dir parent = TRY(open_parent(path));
  const std::string name = sys::name_of(path);
  // Its last holder may be removing it at this moment.
  constexpr int kAttempts = 100;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Result<sys::Fd> opened = parent.open_file(name, O_RDONLY | O_NONBLOCK);
    if (!opened && opened.error().system_error == ENOENT) {
      const Result<> made = make_placeholder(parent, name, content);
      if (!made && made.error().system_error != EEXIST) TRY(made);
      continue;
    }
    sys::Fd file = TRY(std::move(opened));
    TRY(sys::lock_in_time(
        file, LOCK_SH, path, [] { return Result<>(); }, std::chrono::seconds(5)));
    if (TRY(file.status()).st_nlink > 0) return file;
  }
  return sys::fail_errno("create", path, EBUSY);
}

void remove_placeholder(const std::string& path) {
  (void)open_parent(path).and_then([&](const sys::Dir& parent) -> Result<> {
    const std::string name = sys::name_of(path);
    const sys::Fd file = TRY(parent.open_file(name, O_RDONLY | O_NONBLOCK));
    if (flock(file.get(), LOCK_EX | LOCK_NB) < 0) return {};
    const struct stat status = TRY(file.status());
    if (!is_placeholder(status) || status.st_nlink == 0) return {};
    return S_ISDIR(status.st_mode) ? parent.remove_empty_dir(name) : parent.remove_file(name);
  });
}

}  // namespace hutch::session
