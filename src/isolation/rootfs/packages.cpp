#include "isolation/rootfs/packages.hpp"

#include <md5.h>
#include <sha2.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "isolation/rootfs/visit.hpp"
#include "policy/validate.hpp"

namespace hutch::rootfs {
namespace {

constexpr std::size_t kLargestDatabase = 1 << 30;
constexpr std::size_t kMd5Digits = 32;
constexpr std::size_t kSha256Digits = 64;

constexpr const char* kDpkg = "/var/lib/dpkg";
constexpr std::array kRpmDatabases{"/usr/lib/sysimage/rpm/rpmdb.sqlite",
                                   "/usr/lib/sysimage/rpm/Packages.db", "/var/lib/rpm/rpmdb.sqlite",
                                   "/var/lib/rpm/Packages"};

std::size_t hash_of(std::string_view digest) { return std::hash<std::string_view>()(digest); }

/// A file that is absent or private reads as empty.
Result<std::string> read_if_present(const sys::Dir& dir, const std::string& name) {
  Result<std::string> text = dir.read(name, kLargestDatabase);
  if (!text && is_unreachable(text.error())) return "";
  return text;
}

}  // namespace

Result<Packages> Packages::read(const sys::Dir& system, Writer& writer, Manifest& manifest) {
  Packages packages;
  // A database's directory is often a symlink to a larger disk.
  const auto find = [&](const char* database) -> std::optional<std::string> {
    manifest.sources.push_back(Stamp::of(system, database));
    const Result<std::string> path = resolve(system, database);
    if (!path) return std::nullopt;
    if (*path != database) manifest.sources.push_back(Stamp::of(system, *path));
    const Result<struct stat> status = system.status(path->substr(1));
    if (!status || status->st_size == 0 || !is_public(*status)) return std::nullopt;
    return "." + sys::parent_of(*path);
  };
  if (const std::optional<std::string> directory = find("/var/lib/dpkg/status")) {
    TRY(packages.read_dpkg(TRY(system.open_dir(*directory)), writer));
    manifest.copied.emplace_back(kDpkg);
    manifest.package_manager = "dpkg";
  }
  for (const char* database : kRpmDatabases) {
    const std::optional<std::string> directory = find(database);
    if (!directory) continue;
    if (TRY(packages.read_rpm(sys::normalise(*directory, system.path()))))
      manifest.package_manager = "rpm";
    break;
  }
  std::ranges::sort(packages.md5_);
  std::ranges::sort(packages.sha256_);
  return packages;
}

Result<> Packages::read_dpkg(const sys::Dir& database, Writer& writer) {
  // Each file of settings has a line " PATH DIGEST", with the digest that it was shipped with.
  const std::string status = TRY(read_if_present(database, "status"));
  TRY(writer.add_file(kDpkg + std::string("/status"), status));
  for (const std::string_view line : sys::split(status, "\n")) {
    if (!line.starts_with(" /")) continue;
    for (const std::string_view word : sys::split(line, " ")) add_digest(word);
  }
  const Result<sys::Dir> info = database.open_dir("info");
  if (!info) return is_unreachable(info.error()) ? Result<>() : sys::Failure(info.error());
  if (const Result<std::string> format = info->read("format"))
    TRY(writer.add_file(kDpkg + std::string("/info/format"), *format));
  constexpr std::string_view kList = ".list";
  for (const sys::Dir::Entry& entry : TRY(info->entries())) {
    if (entry.name.ends_with(kList))
      TRY(read_dpkg_package(*info, entry.name.substr(0, entry.name.size() - kList.size()), writer));
  }
  return {};
}

// dpkg does not record a path's type. But a regular file has a digest, and a directory is followed
// by what is in it, which leaves few paths to look at.
Result<> Packages::read_dpkg_package(const sys::Dir& info, const std::string& name,
                                     Writer& writer) {
  const std::string sums = TRY(read_if_present(info, name + ".md5sums"));
  std::unordered_set<std::string_view> regular;
  for (const std::string_view line : sys::split(sums, "\n")) {
    if (line.size() <= kMd5Digits + 2) continue;
    add_digest(line.substr(0, kMd5Digits));
    regular.insert(line.substr(kMd5Digits + 2));
  }
  const std::time_t installed = info.status(name + ".list").value_or((struct stat){}).st_mtime;
  const std::string list = TRY(read_if_present(info, name + ".list"));
  TRY(writer.add_file(kDpkg + ("/info/" + name + ".list"), list));
  const std::vector<std::string_view> paths = sys::split(list, "\n");
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const bool has_entries =
        index + 1 < paths.size() && sys::is_within(paths[index + 1], paths[index]);
    add_path(paths[index], installed, !has_entries && !regular.contains(paths[index].substr(1)));
  }
  return {};
}

// The database's format is rpm's own affair, so rpm is asked. A host that has no rpm, or whose rpm
// cannot read the database of another system's tree, learns nothing.
Result<bool> Packages::read_rpm(const std::string& database) {
  const Result<std::string> rpm = sys::find_tool("rpm");
  if (!rpm) return false;
  sys::Pipe pipe = TRY(sys::Pipe::make());
  const sys::Child query = TRY(sys::Child::spawn(
      {{*rpm, "--dbpath", database, "--query", "--all", "--nodigest", "--nosignature",
        "--queryformat", "[%{=INSTALLTIME} %{FILEMODES} =%{FILEDIGESTS} %{FILENAMES}\\n]"},
       {},
       {-1, pipe.writer.get(), -1}}));
  pipe.writer.close();
  const std::string listing = TRY(sys::read_all(pipe.reader.get(), "rpm", kLargestDatabase));
  for (const std::string_view line : sys::split(listing, "\n")) {
    const std::size_t path = line.find('/');
    const std::vector<std::string_view> fields = sys::split(line.substr(0, path), " ");
    if (path == std::string_view::npos || fields.size() != 3) continue;
    add_digest(fields[2].substr(1));
    add_path(line.substr(path), sys::to_integer<std::time_t>(fields[0]).value_or(0),
             S_ISLNK(sys::to_integer<mode_t>(fields[1]).value_or(0)));
  }
  return !listing.empty();
}

void Packages::add_digest(std::string_view digest) {
  if (digest.size() == kMd5Digits) md5_.push_back(hash_of(digest));
  if (digest.size() == kSha256Digits) sha256_.push_back(hash_of(digest));
}

void Packages::add_path(std::string_view path, std::time_t installed, bool may_be_link) {
  if (path.starts_with("/etc/") || path.starts_with("/opt/")) {
    installed_.insert_or_assign(std::string(path), installed);
  } else if (may_be_link && policy::in_system_dir(path) && !path.starts_with("/usr/share/doc/") &&
             !path.starts_with("/usr/share/man/")) {
    possible_links_.emplace_back(path);
  }
}

bool Packages::shipped_content(std::string_view content) const {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(content.data());
  std::array<char, kSha256Digits + 1> digest{};
  return (!md5_.empty() && std::ranges::binary_search(
                               md5_, hash_of(MD5Data(bytes, content.size(), digest.data())))) ||
         (!sha256_.empty() &&
          std::ranges::binary_search(sha256_,
                                     hash_of(SHA256Data(bytes, content.size(), digest.data()))));
}

std::optional<std::time_t> Packages::installed_at(const std::string& path) const {
  const auto found = installed_.find(path);
  return found == installed_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hutch::rootfs
