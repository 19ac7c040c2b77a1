#include "service/registry/descriptors.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "base/sys/dir.hpp"

namespace hutch::registry {
namespace {

Result<std::size_t> count_open_descriptors() {
  const sys::Dir all = TRY(sys::Dir::open("/proc/self/fd"));
  // Since Linux 6.2, the directory's size is the count. Before that it is 0.
  const std::size_t size = TRY(all.fd().status()).st_size;
  return size > 0 ? size : TRY(all.entries()).size();
}

}  // namespace

std::size_t descriptor_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

std::size_t free_descriptors() {
  const std::size_t limit = descriptor_limit();
  return limit - std::min(limit, count_open_descriptors().value_or(limit));
}

bool is_descriptor_shortage(const Error& error) {
  return error.system_error == EMFILE || error.system_error == ENFILE;
}

Error descriptor_shortage() {
  return {ErrorCode::HostNotReady,
          "the server is out of file descriptors (its limit is " +
              std::to_string(descriptor_limit()) + ")",
          "Try again shortly. The operator can stop sessions, or raise the server's hard limit on "
          "open files.",
          EMFILE};
}

}  // namespace hutch::registry
