#include "isolation/rootfs/writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/sys/text.hpp"

namespace hutch::rootfs {

// NOLINTNEXTLINE(misc-no-recursion): once for each part of a path
Result<> Writer::add_directory(const std::string& path) {
  if (has(path, S_IFDIR)) return {};
  TRY(add_directory(sys::parent_of(path)));
  TRY(into_.make_dir(path.substr(1)));
  types_[path] = S_IFDIR;
  return sys::check(fchmodat(into_.fd().get(), &path[1], 0755, 0), "create", path);
}

Result<> Writer::add_file(const std::string& path, std::string_view content, bool executable) {
  TRY(add_directory(sys::parent_of(path)));
  const sys::Fd file = TRY(into_.open_file(path.substr(1), O_WRONLY | O_CREAT | O_EXCL));
  TRY(sys::write_all(file.get(), content, into_.path_of(path.substr(1))));
  types_[path] = S_IFREG;
  return sys::check(fchmod(file.get(), executable ? 0755 : 0644), "create", path);
}

Result<> Writer::add_link(const std::string& path, const std::string& text) {
  TRY(add_directory(sys::parent_of(path)));
  types_[path] = S_IFLNK;
  return sys::check(symlinkat(text.c_str(), into_.fd().get(), &path[1]), "create", path);
}

}  // namespace hutch::rootfs
