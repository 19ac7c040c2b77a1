#include "isolation/rootfs/data.hpp"

#include <set>

#include "base/sys/text.hpp"
#include "isolation/rootfs/lists.hpp"
#include "isolation/rootfs/visit.hpp"
#include "policy/validate.hpp"

namespace hutch::rootfs {
namespace {

// Each cover is a mount, and each stamp is a system call, at every start.
constexpr std::size_t kMostCovers = 16;
constexpr std::size_t kMostStamps = 512;

/// In /opt, a file up to this size may be a program's settings.
constexpr off_t kLargestOptSetting = 64 << 10;

/// /var/lib/NAME, /var/cache/NAME or /opt/NAME, if `path` is in one.
std::optional<std::string> directory_of_program(const std::string& path) {
  for (const std::string_view area : {"/var/lib/", "/var/cache/", "/opt/"}) {
    if (path.starts_with(area)) return path.substr(0, path.find('/', area.size()));
  }
  return std::nullopt;
}

/// A package's scripts make symlinks that no database lists, as for ispell's dictionaries. All of
/// /usr is too large to search, so this looks in the directories that have the same name.
Result<bool> has_generated_link(const sys::Dir& system, const std::string& directory) {
  // The manual has thousands of symlinks, and none leads to its index.
  if (sys::name_of(directory) == "man") return false;
  bool found = false;
  for (const char* area : {"/usr/lib/", "/usr/share/"}) {
    TRY(visit(
        system, area + sys::name_of(directory),
        [&](const tree::Entry& entry) -> Result<bool> {
          if (S_ISLNK(entry.status.st_mode)) {
            const std::string text = entry.parent.read_link(entry.name).value_or("");
            found |= sys::is_within(sys::normalise(text, sys::parent_of(entry.path)), directory);
          }
          return !found;
        },
        RegularFiles::may_skip));
  }
  return found;
}

/// The highest directory above `path` that is closed to some users.
std::optional<std::string> private_ancestor(const sys::Dir& system, const std::string& path) {
  for (std::size_t end = path.find('/', 1); end != std::string::npos;
       end = path.find('/', end + 1)) {
    const Result<struct stat> status = system.status(path.substr(1, end - 1));
    if (status && (status->st_mode & S_IXOTH) == 0) return path.substr(0, end);
  }
  return std::nullopt;
}

/// Decides whether one program's directory can be shared. A sandbox sees the host's own directory,
/// so whatever could change that decision is stamped.
class Survey {
 public:
  Survey(const sys::Dir& system, const Packages& packages, std::string top)
      : system_(system),
        packages_(packages),
        top_(std::move(top)),
        system_owner_(system.status("usr").value_or((struct stat){}).st_uid),
        is_known_(sys::contains(sys::split(kAlwaysShared, " "), top_)) {}

  Result<> add_to(Manifest& manifest) && {
    TRY(visit(system_, top_, [&](const tree::Entry& entry) { return take(entry); }));
    const Stamp top = manifest.sources.emplace_back(Stamp::of(system_, top_));
    if (exists_ && sound_ && covers_.size() <= kMostCovers && stamps_.size() <= kMostStamps &&
        !private_ancestor(system_, top_)) {
      manifest.shared.push_back(top_);
      std::ranges::move(covers_, std::back_inserter(manifest.covered));
      std::ranges::move(stamps_, std::back_inserter(manifest.sources));
    } else if (top.changed != 0) {
      manifest.left_out.push_back(top_);
    }
    return {};
  }

 private:
  /// Says whether to go into it.
  Result<bool> take(const tree::Entry& entry) {
    const struct stat& status = entry.status;
    const bool is_directory = S_ISDIR(status.st_mode);
    if (S_ISLNK(status.st_mode) || !sound_) return false;
    // A file that belongs to a service shows that the directory holds that service's state.
    sound_ = is_known_ || status.st_uid == system_owner_;
    if (entry.path == top_) return exists_ = is_directory && is_public(status);

    const bool hidden = !is_public(status) || !(is_directory || S_ISREG(status.st_mode));
    if (hidden) covers_.push_back(entry.path + (is_directory ? "/" : ""));
    const bool in_opt = top_.starts_with("/opt/");
    if (in_opt && !hidden && !is_directory) sound_ = sound_ && is_as_installed(entry);
    const bool may_change = is_directory ? in_opt || !is_known_ : in_opt && may_be_setting(entry);
    if (hidden || may_change) stamps_.push_back(Stamp::of(entry.path, status));
    return !hidden;
  }

  static bool may_be_setting(const tree::Entry& entry) {
    return entry.status.st_size <= kLargestOptSetting && !entry.name.ends_with(".pyc");
  }

  /// Programs in /opt keep their settings beside them, so nothing there may be added or edited.
  [[nodiscard]] bool is_as_installed(const tree::Entry& entry) const {
    if (entry.name.ends_with(".pyc")) return true;
    const std::optional<std::time_t> installed = packages_.installed_at(entry.path);
    if (!installed) return false;
    if (!may_be_setting(entry)) return entry.status.st_mtime <= *installed;
    const Result<std::string> content = entry.parent.read(entry.name, kLargestOptSetting);
    return content && packages_.shipped_content(*content);
  }

  const sys::Dir& system_;
  const Packages& packages_;
  const std::string top_;
  const uid_t system_owner_;
  const bool is_known_;
  bool exists_ = false;
  bool sound_ = true;
  std::vector<std::string> covers_;
  std::vector<Stamp> stamps_;
};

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
  for (const std::string area : {"/var/lib/", "/var/cache/"}) {
    const auto entries = system.open_dir("." + area).and_then(&sys::Dir::entries);
    for (const sys::Dir::Entry& entry : entries.value_or(std::vector<sys::Dir::Entry>())) {
      const std::string directory = area + entry.name;
      if (!directories.contains(directory) && TRY(has_generated_link(system, directory)))
        directories.insert(directory);
    }
  }
  for (const std::string& directory : directories)
    TRY(Survey(system, packages, directory).add_to(manifest));
  for (const std::string_view name : sys::split(kTemporary, " ")) {
    const std::string path(name);
    if (resolve(system, path) && !sys::contains(manifest.shared, directory_of_program(path)))
      manifest.temporary.push_back(path);
  }
  return {};
}

Result<> find_covered_files(const sys::Dir& system, const Packages& packages, Manifest& manifest) {
  for (const std::string_view name : sys::split(kCovered, " ")) {
    const std::string path = resolve(system, std::string(name)).value_or(std::string(name));
    manifest.sources.push_back(Stamp::of(system, std::string(name)));
    if (!policy::in_system_dir(path)) continue;
    if (path != name) manifest.sources.push_back(Stamp::of(system, path));
    // Init may be unable to reach a file in a closed directory, so that is covered whole.
    const std::optional<std::string> closed = private_ancestor(system, path);
    if (closed && !sys::contains(manifest.covered, *closed + "/")) {
      manifest.covered.push_back(*closed + "/");
      manifest.sources.push_back(Stamp::of(system, *closed));
    }
    if (closed) continue;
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
