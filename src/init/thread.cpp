#include "init/thread.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "base/sys/text.hpp"

namespace hutch::init {

std::string Thread::proc(const std::string& name) const {
  return "/proc/" + std::to_string(id_) + "/" + name;
}

std::string Thread::link_to(int dir) const {
  return proc(dir == AT_FDCWD ? "cwd" : "fd/" + std::to_string(dir));
}

std::string Thread::read(std::uint64_t address, std::size_t size) const {
  std::string bytes(size, '\0');
  const auto fill = [&] {
    return pread(memory_.get(), bytes.data(), size, static_cast<off_t>(address));
  };
  // The file reads as empty once another thread's exec has replaced that memory.
  ssize_t count = memory_ ? fill() : 0;
  if (count == 0) {
    memory_ = sys::Fd::open(proc("mem"), O_RDONLY).value_or(sys::Fd());
    count = fill();
  }
  bytes.resize(std::max(0L, count));
  return bytes;
}

Result<> Thread::write(std::uint64_t address, std::string_view bytes) const {
  const sys::Fd memory = TRY(sys::Fd::open(proc("mem"), O_WRONLY));
  const ssize_t size =
      pwrite(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(address));
  if (size != std::ssize(bytes)) return sys::fail_errno("write to a thread", {}, EFAULT);
  return {};
}

Result<std::string> Thread::read_path(std::uint64_t address) const {
  for (const std::size_t size : {256, PATH_MAX}) {
    const std::string bytes = read(address, size);
    if (const std::size_t end = bytes.find('\0'); end != std::string::npos) {
      return bytes.substr(0, end);
    }
    if (bytes.size() == PATH_MAX) return sys::fail_errno("read a path", {}, ENAMETOOLONG);
  }
  return sys::fail_errno("read a path", {}, EFAULT);
}

std::string Thread::absolute(int dir, const std::string& path) const {
  if (path.starts_with('/')) return sys::normalise(path);
  return sys::normalise(path, sys::read_link(link_to(dir)).value_or("?"));
}

}  // namespace hutch::init
