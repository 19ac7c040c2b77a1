#include "isolation/rootfs/visit.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>

#include "base/sys/text.hpp"

namespace hutch::rootfs {
namespace {

/// Deeper directories are not entered. No package comes near it.
constexpr int kDeepest = 64;

// NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepest
Result<> visit_entry(const sys::Dir& parent, const std::string& name, const std::string& path,
                     const std::function<Result<bool>(const tree::Entry&)>& visitor,
                     RegularFiles files, int depth) {
  const Result<struct stat> status = parent.status(name);
  if (!status && is_unreachable(status.error())) return {};
  const struct stat found = TRY(status);
  if (!TRY(visitor({parent, name, path, found})) || !S_ISDIR(found.st_mode) || depth == kDeepest)
    return {};
  Result<sys::Dir> opened = parent.open_dir(name);
  if (!opened && is_unreachable(opened.error())) return {};
  const sys::Dir dir = TRY(std::move(opened));
  for (const sys::Dir::Entry& entry : TRY(dir.entries())) {
    if (files == RegularFiles::may_skip && entry.type == DT_REG) continue;
    TRY(visit_entry(dir, entry.name, path + "/" + entry.name, visitor, files, depth + 1));
  }
  return {};
}

}  // namespace

bool is_unreachable(const Error& error) {
  return sys::contains(std::array{ENOENT, ENOTDIR, ELOOP, EACCES, EPERM}, error.system_error);
}

bool is_public(const struct stat& status) {
  const mode_t needed = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
  return (status.st_mode & needed) == needed;
}

Result<> visit(const sys::Dir& system, const std::string& top,
               const std::function<Result<bool>(const tree::Entry&)>& visitor, RegularFiles files) {
  Result<sys::Dir> parent = system.open_dir("." + sys::parent_of(top));
  if (!parent && is_unreachable(parent.error())) return {};
  return visit_entry(TRY(std::move(parent)), sys::name_of(top), top, visitor, files, 0);
}

Result<std::string> resolve(const sys::Dir& system, const std::string& path) {
  const sys::Fd found =
      TRY(sys::Fd::adopt(sys::open_resolved(system.fd().get(), path, O_PATH, 0,
                                            RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS),
                         "open", path));
  const std::string on_host = TRY(sys::read_link(found.proc_path()));
  return sys::normalise(on_host.substr(std::min(system.path().size(), on_host.size())));
}

}  // namespace hutch::rootfs
