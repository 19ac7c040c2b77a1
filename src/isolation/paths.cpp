#include "isolation/paths.hpp"

#include <climits>

#include "base/sys/error.hpp"
#include "base/sys/text.hpp"

namespace hutch::isolation {

Result<std::string> inside_path(const std::string& path) {
  if (path.find('\0') != std::string::npos || path.size() >= PATH_MAX) {
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(path) + " is not a path");
  }
  std::string absolute = path.starts_with('/') ? "" : kWorkspace;
  for (const std::string_view part : sys::split(path, "/")) {
    if (part != ".") absolute.append("/").append(part);
  }
  return absolute.empty() ? "/" : absolute;
}

}  // namespace hutch::isolation
