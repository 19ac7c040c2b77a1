#include "base/sys/fd.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/sys/unwatched.hpp"

namespace hutch::sys {

Fd& Fd::operator=(Fd&& other) noexcept {
  const int taken = other.release();
  close();
  number_ = taken;
  return *this;
}

Result<Fd> Fd::adopt(long returned, std::string_view operation, std::string_view subject) {
  if (returned < 0) return fail_errno(operation, subject);
  return Fd(static_cast<int>(returned));
}

Result<Fd> Fd::open(const std::string& path, int flags, mode_t mode) {
  const auto call = [&] {
    return unwatched(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC, mode);
  };
  return adopt(retry(call), "open", path);
}

void Fd::close() {
  if (number_ < 0) return;
  const int saved = errno;
  ::close(release());
  errno = saved;
}

Result<Fd> Fd::duplicate() const {
  return adopt(fcntl(number_, F_DUPFD_CLOEXEC, 3), "duplicate a descriptor");
}

Result<struct stat> Fd::status() const {
  struct stat status {};
  // libc may make this with a call that takes a path, which is watched in init.
  TRY(check(syscall(SYS_fstat, number_, &status), "examine an open file"));
  return status;
}

std::string Fd::proc_path() const { return "/proc/self/fd/" + std::to_string(number_); }

Result<std::string> read_all(int fd, std::string_view name, std::size_t limit) {
  std::string bytes;
  std::array<char, 4096> block;
  while (true) {
    const ssize_t count = retry([&] { return read(fd, block.data(), block.size()); });
    if (count < 0) return fail_errno("read", name);
    if (count == 0) return bytes;
    bytes.append(block.data(), count);
    if (bytes.size() > limit) {
      return fail(ErrorCode::TooLarge,
                  std::string(name) + " is larger than " + std::to_string(limit) + " bytes");
    }
  }
}

Result<> write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = retry([&] { return write(fd, bytes.data(), bytes.size()); });
    if (count < 0) return fail_errno("write", name);
    bytes.remove_prefix(count);
  }
  return {};
}

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd file = TRY(Fd::open(path, O_RDONLY));
  return read_all(file.get(), path, limit);
}

Result<> write_control(const std::string& path, std::string_view value) {
  const Fd file = TRY(Fd::open(path, O_WRONLY));
  return write_all(file.get(), value, path);
}

Result<std::string> read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return fail_errno("read the link", path);
  return std::string(target.data(), size);
}

Result<std::string> real_path(const std::string& path) {
  return read_link(TRY(Fd::open(path, O_PATH)).proc_path());
}

Result<> set_nonblocking(const Fd& fd) {
  return check(fcntl(fd.get(), F_SETFL, O_NONBLOCK), "make a descriptor non-blocking");
}

void raise_descriptor_limit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) < 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

Result<Pipe> Pipe::make() {
  std::array<int, 2> ends{};
  TRY(check(pipe2(ends.data(), O_CLOEXEC), "make a pipe"));
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

}  // namespace hutch::sys
