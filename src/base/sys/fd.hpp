#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/sys/error.hpp"

namespace hutch::sys {

/// The one owner of a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  /// Takes what a system call returned: a descriptor, or a failure to `operation` `subject`.
  static Result<Fd> adopt(long returned, std::string_view operation, std::string_view subject = {});

  /// Opens a path that the caller chose, close-on-exec. Paths in a workspace go through `Dir`.
  static Result<Fd> open(const std::string& path, int flags, mode_t mode = 0600);

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void close();

  [[nodiscard]] Result<Fd> duplicate() const;
  [[nodiscard]] Result<struct stat> status() const;

  /// "/proc/self/fd/N": names this very file, whatever has happened to its path.
  [[nodiscard]] std::string proc_path() const;

 private:
  int number_ = -1;
};

/// Enough for any control file or record that is read whole.
inline constexpr std::size_t kSmallFile = 1 << 20;

/// Reads to the end; `TooLarge` past `limit` bytes. `name` is for messages.
Result<std::string> read_all(int fd, std::string_view name, std::size_t limit = kSmallFile);
Result<> write_all(int fd, std::string_view bytes, std::string_view name);

Result<std::string> read_file(const std::string& path, std::size_t limit = kSmallFile);

/// Writes to a file that exists, such as one of the kernel's control files.
Result<> write_control(const std::string& path, std::string_view value);

Result<std::string> read_link(const std::string& path);

/// The absolute path with no symlink in it.
Result<std::string> real_path(const std::string& path);

Result<> set_nonblocking(const Fd& fd);

/// To the hard limit, for a process of hutch's own.
void raise_descriptor_limit();

struct Pipe {
  Fd reader;
  Fd writer;

  static Result<Pipe> make();
};

}  // namespace hutch::sys
