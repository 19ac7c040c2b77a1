#include "isolation/rootfs/data.hpp"

#include <unistd.h>

#include <set>

#include "base/sys/text.hpp"
#include "isolation/rootfs/lists.hpp"
#include "isolation/rootfs/visit.hpp"

namespace hutch::rootfs {
namespace {

/// /var/lib/NAME, /var/cache/NAME or /opt/NAME, if `path` is in one.
std::optional<std::string> directory_of_program(const std::string& path) {
  for (const std::string_view area : {"/var/lib/", "/var/cache/", "/opt/"}) {
    if (path.starts_with(area)) return path.substr(0, path.find('/', area.size()));
  }
  return std::nullopt;
}

/// A directory is shared whole, so nothing in it may be open to a sandbox but closed to other
/// users. A file that belongs to a service shows that the directory holds that service's state.
bool may_be_seen(const struct stat& status, uid_t system_owner) {
  if (S_ISLNK(status.st_mode)) return true;
  if (status.st_uid != system_owner || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
    return false;
  const bool sandbox_is_owner = system_owner != 0 && system_owner == geteuid();
  return is_public(status) || ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0 && !sandbox_is_owner);
}

/// Programs in /opt keep their settings beside them, so nothing there may be added or edited.
bool is_as_installed(const tree::Entry& entry, const Packages& packages) {
  if (!S_ISREG(entry.status.st_mode) || entry.name.ends_with(".pyc")) return true;
  const std::optional<std::time_t> installed = packages.installed_at(entry.path);
  return installed && entry.status.st_mtime <= *installed;
}

Result<bool> can_be_shared(const sys::Dir& system, const std::string& top,
                           const Packages& packages) {
  const uid_t system_owner = system.status("usr").value_or((struct stat){}).st_uid;
  bool exists = false;
  bool sound = true;
  TRY(visit(system, top, [&](const tree::Entry& entry) -> Result<bool> {
    if (entry.path == top) exists = S_ISDIR(entry.status.st_mode) && is_public(entry.status);
    sound = sound && may_be_seen(entry.status, system_owner) &&
            (!top.starts_with("/opt/") || is_as_installed(entry, packages));
    return sound && is_public(entry.status);
  }));
  return exists && sound;
}

}  // namespace

Result<> find_shared_directories(const sys::Dir& system, const Packages& packages,
                                 std::vector<std::string> targets, Manifest& manifest) {
  for (const std::string& path : packages.possible_links()) {
    if (const Result<std::string> text = system.read_link(path.substr(1)))
      targets.push_back(sys::normalise(*text, sys::parent_of(path)));
  }
  for (const std::string_view path : sys::split(kAlwaysShared, " ")) targets.emplace_back(path);
  std::set<std::string> directories;
  for (const std::string& target : targets) {
    if (const auto directory = directory_of_program(target)) directories.insert(*directory);
  }
  for (const std::string& directory : directories) {
    manifest.sources.push_back(Stamp::of(system, directory));
    if (TRY(can_be_shared(system, directory, packages))) {
      manifest.shared.push_back(directory);
    } else if (manifest.sources.back().changed != 0) {
      manifest.left_out.push_back(directory);
    }
  }
  return {};
}

Result<> find_covered_files(const sys::Dir& system, const Packages& packages, Manifest& manifest) {
  for (const std::string_view name : sys::split(kCovered, " ")) {
    const std::string path(name);
    manifest.sources.push_back(Stamp::of(system, path));
    TRY(visit(system, path, [&](const tree::Entry& entry) -> Result<bool> {
      if (!S_ISREG(entry.status.st_mode)) return false;
      const Result<std::string> content = entry.parent.read(entry.name);
      if (!content || !packages.shipped_content(*content)) manifest.covered.push_back(path);
      return false;
    }));
  }
  return {};
}

}  // namespace hutch::rootfs
