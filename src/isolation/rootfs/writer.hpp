#pragma once

#include <sys/stat.h>

#include <map>

#include "base/sys/dir.hpp"

namespace hutch::rootfs {

/// Writes a prepared root, with modes that do not depend on the umask. Paths are absolute, and
/// missing parents are made.
class Writer {
 public:
  explicit Writer(const sys::Dir& into) : into_(into) {}

  [[nodiscard]] bool has(const std::string& path) const { return types_.contains(path); }
  [[nodiscard]] bool has(const std::string& path, mode_t type) const {
    return has(path) && types_.at(path) == type;
  }

  Result<> add_directory(const std::string& path);
  Result<> add_file(const std::string& path, std::string_view content, bool executable = false);
  Result<> add_link(const std::string& path, const std::string& text);

 private:
  const sys::Dir& into_;
  std::map<std::string, mode_t> types_{{"/", S_IFDIR}};
};

}  // namespace hutch::rootfs
