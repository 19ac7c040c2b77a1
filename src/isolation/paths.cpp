#include "isolation/paths.hpp"

#include <climits>

#include "base/sys/error.hpp"
#include "base/sys/text.hpp"

namespace hutch::isolation {

Result<std::string> inside_path(const std::string& path, const std::string& base,
                                const std::string& home) {
  if (path.find('\0') != std::string::npos || path.size() >= PATH_MAX) {
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(path) + " is not a path");
  }
  const bool in_home = path == "~" || path.starts_with("~/");
  std::string absolute = in_home ? home : (path.starts_with('/') ? "" : base);
  if (absolute == "/") absolute.clear();
  for (const std::string_view part :
       sys::split(std::string_view(path).substr(in_home ? 1 : 0), "/")) {
    if (part != ".") absolute.append("/").append(part);
  }
  return absolute.empty() ? "/" : absolute;
}

}  // namespace hutch::isolation
