#include "base/tree/layering.hpp"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/sys/text.hpp"

namespace hutch::tree {
namespace {

bool is_users_own(std::string_view name) {
  return name.starts_with("user.") && !name.starts_with("user.overlay.");
}

std::string path_through(const sys::Dir& parent, const std::string& name) {
  return parent.fd().proc_path() + "/" + name;
}

/// Calls one of the functions that give a list or a value, first with room for the usual size.
Result<std::string> fetch(const std::string& name, const auto& call) {
  for (const std::size_t room : {256, XATTR_SIZE_MAX}) {
    std::string bytes(room, '\0');
    const ssize_t size = call(bytes.data(), room);
    if (size >= 0) return bytes.substr(0, size);
    if (errno == ENOTSUP || errno == ENODATA) return "";
    if (errno != ERANGE) break;
  }
  return sys::fail_errno("read the attributes of", name);
}

}  // namespace

sys::Owner Layering::stored(sys::Owner inside) const {
  constexpr std::uint32_t kNobody = 65534;
  const auto fit = [&](std::uint32_t id) { return id < count ? id : std::min(count - 1, kNobody); };
  return {first.uid + fit(inside.uid), first.gid + fit(inside.gid)};
}

sys::Owner Layering::inside(const struct stat& status) const {
  const auto fit = [&](std::uint32_t id) { return id < count ? id : 0; };
  return {fit(status.st_uid - first.uid), fit(status.st_gid - first.gid)};
}

Result<ExtendedAttributes> Layering::read(const sys::Dir& parent, const std::string& name) const {
  const std::string path = path_through(parent, name);
  const std::string prefix = is_trusted ? "trusted." : "user.";
  const std::string names = TRY(fetch(
      name, [&](char* list, std::size_t room) { return llistxattr(path.c_str(), list, room); }));
  ExtendedAttributes attributes;
  for (const std::string_view listed : sys::split(names, {"\0", 1})) {
    const std::string key(listed);
    const bool is_marker = key == prefix + kOpaque || key == prefix + kRedirect;
    if (!is_marker && !is_users_own(key)) continue;
    attributes[is_marker ? key.substr(prefix.size()) : key] =
        TRY(fetch(name, [&](char* value, std::size_t room) {
          return lgetxattr(path.c_str(), key.c_str(), value, room);
        }));
  }
  return attributes;
}

Result<> Layering::write(const sys::Dir& parent, const std::string& name, mode_t mode,
                         const ExtendedAttributes& attributes) const {
  for (const auto& [key, value] : attributes) {
    const bool is_marker = S_ISDIR(mode) && (key == kRedirect || (key == kOpaque && value == "y"));
    if (is_marker && key == kRedirect && !is_trusted) {
      return sys::fail(ErrorCode::HostNotReady,
                       "the directory " + sys::quoted(name) +
                           " was renamed in an image, which only root's overlays can follow",
                       "Use it where hutch runs as root, or make it again with `cp -a` and `rm` in "
                       "place of `mv`.");
    }
    if (!is_marker && !(is_users_own(key) && (S_ISDIR(mode) || S_ISREG(mode)))) continue;
    const std::string whole = is_marker ? (is_trusted ? "trusted." : "user.") + key : key;
    const int set =
        lsetxattr(path_through(parent, name).c_str(), whole.c_str(), value.data(), value.size(), 0);
    if (set < 0 && (is_marker || !sys::contains(std::array{ENOTSUP, E2BIG, ERANGE}, errno)))
      return sys::fail_errno("set an attribute of", name);
  }
  return {};
}

}  // namespace hutch::tree
