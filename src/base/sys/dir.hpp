#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sys/fd.hpp"

namespace hutch::sys {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;

  bool operator==(const Owner&) const = default;
};

/// An open directory. A relative path given to it follows no symlink and cannot climb out, so it
/// is safe on a tree that a hostile command has written, even while that command runs.
class Dir {
 public:
  Dir() = default;
  Dir(Fd fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  /// Opens a path that the caller chose; its symlinks are followed.
  static Result<Dir> open(const std::string& path);

  [[nodiscard]] const Fd& fd() const { return fd_; }
  explicit operator bool() const { return static_cast<bool>(fd_); }

  /// Where it was when it was opened. For messages; not for opening it again.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path_of(std::string_view name) const;

  [[nodiscard]] Result<Fd> open_file(const std::string& path, int flags, mode_t mode = 0600) const;
  [[nodiscard]] Result<Dir> open_dir(const std::string& path) const;
  [[nodiscard]] Result<std::string> read(const std::string& path,
                                         std::size_t limit = kSmallFile) const;

  /// Writes to a file that exists, such as one of the kernel's control files.
  Result<> write_control(const std::string& path, std::string_view value) const;

  // These take one name, not a path.
  [[nodiscard]] Result<struct stat> status(const std::string& name) const;
  [[nodiscard]] Result<std::string> read_link(const std::string& name) const;
  Result<> make_dir(const std::string& name, mode_t mode = 0700) const;
  Result<> make_dir_if_missing(const std::string& name, mode_t mode = 0700) const;
  [[nodiscard]] Result<Dir> make_and_open_dir(const std::string& name, mode_t mode = 0700) const;
  Result<> create_file(const std::string& name, std::string_view content, mode_t mode = 0600) const;
  Result<> remove_file(const std::string& name) const;
  Result<> remove_empty_dir(const std::string& name) const;

  /// Gives `name` this content, durably: a crash leaves the old file or the new one.
  Result<> replace_file(const std::string& name, std::string_view content) const;

  struct Entry {
    std::string name;
    unsigned char type;  ///< A `DT_` constant; `DT_UNKNOWN` on filesystems that do not say.
  };

  /// Everything but "." and "..", in no particular order.
  [[nodiscard]] Result<std::vector<Entry>> entries() const;

  /// The same one by one, for a directory that may be huge. An error from `take` ends it.
  Result<> for_each_entry(
      const std::function<Result<>(std::string_view name, unsigned char type)>& take) const;

 private:
  Fd fd_;
  std::string path_;
};

/// openat2(2), close-on-exec. `resolve` is a set of `RESOLVE_` flags.
long open_resolved(int dir, const std::string& path, int flags, mode_t mode, unsigned resolve);

}  // namespace hutch::sys
