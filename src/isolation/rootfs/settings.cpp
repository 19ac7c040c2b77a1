#include "isolation/rootfs/settings.hpp"

#include <fnmatch.h>

#include <set>

#include "base/sys/text.hpp"
#include "isolation/rootfs/lists.hpp"
#include "isolation/rootfs/visit.hpp"
#include "policy/environment.hpp"
#include "policy/validate.hpp"

namespace hutch::rootfs {
namespace {

constexpr off_t kLargestSetting = 32 << 20;

/// The accounts that every sandbox has, by the name of their file in /etc.
constexpr std::pair<const char*, const char*> kOwnAccounts[] = {
    {"passwd",
     "root:x:0:0:root:/root:/usr/sbin/nologin\n"
     "agent:x:1000:1000:agent:/home/agent:/bin/sh\n"
     "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"group", "root:x:0:\nagent:x:1000:\nnogroup:x:65534:\n"}};

constexpr std::pair<const char*, const char*> kOwnFiles[] = {
    {"/etc/hostname", "hutch\n"},
    {"/etc/hosts", "127.0.0.1 localhost hutch\n::1 localhost\n"},
    // npm's check for a newer npm would be reported as an attempt on the network.
    {"/etc/npmrc", "prefix=${HOME}/.local\nupdate-notifier=false\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    {"/etc/resolv.conf", "nameserver 127.0.0.1\n"}};

/// A list from lists.hpp.
class Patterns {
 public:
  explicit Patterns(std::string_view words) {
    for (const std::string_view word : sys::split(words, " ")) patterns_.emplace_back(word);
  }

  /// Whether one names `path`, or a directory above it.
  [[nodiscard]] bool cover(const std::string& path) const {
    return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    });
  }

 private:
  std::vector<std::string> patterns_;
};

class Copier {
 public:
  Copier(const sys::Dir& system, const Packages& packages,
         const std::vector<MountPoint>& mount_points, Writer& writer, Manifest& manifest)
      : system_(system),
        packages_(packages),
        mount_points_(mount_points),
        writer_(writer),
        manifest_(manifest) {}

  Result<std::vector<std::string>> copy() && {
    TRY(add_own_files());
    // These may not exist yet. A pattern's matches come with packages, which are stamped already.
    for (const std::string_view name : sys::split(kAlwaysCopied, " ")) {
      if (!name.ends_with('*')) stamp(Stamp::of(system_, "/etc/" + std::string(name)));
    }
    TRY(visit(system_, "/etc", [&](const tree::Entry& entry) { return take(entry); }));
    TRY(add_other_links());
    for (const std::string_view bundle : sys::split(kBundles, " ")) {
      if (writer_.has(std::string(bundle), S_IFREG)) manifest_.bundles.emplace_back(bundle);
    }
    return std::move(targets_);
  }

 private:
  Result<> add_own_files() {
    for (const auto& [path, is_directory] : mount_points_)
      TRY(is_directory ? writer_.add_directory(path) : writer_.add_file(path, {}));
    for (const auto& [name, own] : kOwnAccounts) {
      if (const std::string path = "/etc/" + std::string(name); is_free(path))
        TRY(writer_.add_file(path, own + standard_accounts(name)));
    }
    for (const auto& [path, content] : kOwnFiles) {
      if (is_free(path)) TRY(writer_.add_file(path, content));
    }
    if (system_.status("etc/maven/settings.xml") && is_free("/etc/maven"))
      TRY(writer_.add_file("/etc/maven/settings.xml", kBlankMavenSettings));
    if (is_free("/etc/mtab")) TRY(writer_.add_link("/etc/mtab", "/proc/self/mounts"));
    return is_free(policy::kTrustDir) ? writer_.add_directory(policy::kTrustDir) : Result<>();
  }

  /// Debian's programs expect the accounts that all its systems have, such as `man` and `www-data`.
  /// They come from the list that it ships, so they say nothing about this host.
  [[nodiscard]] std::string standard_accounts(const std::string& file) const {
    const std::string list = system_.read("usr/share/base-passwd/" + file + ".master").value_or("");
    std::string accounts;
    for (const std::string_view line : sys::split(list, "\n")) {
      if (!line.starts_with("root:") && !line.starts_with("nobody:") &&
          !line.starts_with("nogroup:"))
        accounts.append(line).append("\n");
    }
    return accounts;
  }

  [[nodiscard]] bool is_free(const std::string& path) const { return !writer_.has(path); }

  /// Says whether to go into it.
  Result<bool> take(const tree::Entry& entry) {
    const std::string& path = entry.path;
    const mode_t type = entry.status.st_mode & S_IFMT;
    if (path == "/etc") return true;
    const std::string relative = path.substr(std::string_view("/etc/").size());
    if (never_.cover(relative) || (writer_.has(path) && !writer_.has(path, S_IFDIR))) return false;
    if (type != S_IFDIR && writer_.has(path)) return false;
    const bool listed = always_.cover(relative);
    const bool owned = packages_.installed_at(path).has_value();
    // A symlink can change only by being replaced, which changes its directory.
    if (listed && type != S_IFLNK) stamp(Stamp::of(path, entry.status));
    if (!is_public(entry.status)) return false;

    if (type == S_IFDIR && (listed || owned)) TRY(writer_.add_directory(path));
    if (type == S_IFREG)
      TRY(take_file(entry, listed && !only_as_shipped_.cover(entry.name), owned));
    if (type != S_IFLNK) return true;
    const Result<std::string> text = entry.parent.read_link(entry.name);
    if (!text) return false;
    if (listed || owned) {
      TRY(writer_.add_link(path, *text));
      targets_.push_back(sys::normalise(*text, sys::parent_of(path)));
    } else {
      other_links_[path] = *text;
    }
    return false;
  }

  Result<> take_file(const tree::Entry& entry, bool listed, bool owned) {
    if (entry.status.st_size > kLargestSetting) return {};
    Result<std::string> read = entry.parent.read(entry.name, 2 * kLargestSetting);
    if (!read && is_unreachable(read.error())) return {};
    const std::string content = TRY(std::move(read));
    // An empty file says nothing by its content, but may by its name.
    const bool shipped = (owned || !content.empty()) && packages_.shipped_content(content);
    if ((listed || shipped) && content.find("PRIVATE KEY-----") == std::string::npos)
      return writer_.add_file(entry.path, content, (entry.status.st_mode & S_IXOTH) != 0);
    if (owned) manifest_.left_out.push_back(entry.path);
    return {};
  }

  /// Scripts switch modules on with symlinks, as PHP's do. One comes in if its target has.
  Result<> add_other_links() {
    for (bool added = true; std::exchange(added, false);) {
      for (const auto& [path, text] : other_links_) {
        const std::string target = sys::normalise(text, sys::parent_of(path));
        if (!is_free(path) || (is_free(target) && !policy::in_system_dir(target))) continue;
        TRY(writer_.add_link(path, text));
        // /etc itself changes too often, with every new user or DHCP lease.
        if (sys::parent_of(path) != "/etc") stamp(Stamp::of(system_, sys::parent_of(path)));
        added = true;
      }
    }
    return {};
  }

  void stamp(Stamp source) {
    if (stamped_.insert(source.path).second) manifest_.sources.push_back(std::move(source));
  }

  const sys::Dir& system_;
  const Packages& packages_;
  const std::vector<MountPoint>& mount_points_;
  Writer& writer_;
  Manifest& manifest_;
  const Patterns always_{kAlwaysCopied};
  const Patterns never_{kNeverCopied};
  const Patterns only_as_shipped_{kOnlyAsShipped};
  std::map<std::string, std::string> other_links_;
  std::set<std::string> stamped_;
  std::vector<std::string> targets_;
};

}  // namespace

Result<std::vector<std::string>> copy_settings(const sys::Dir& system, const Packages& packages,
                                               const std::vector<MountPoint>& mount_points,
                                               Writer& writer, Manifest& manifest) {
  return Copier(system, packages, mount_points, writer, manifest).copy();
}

}  // namespace hutch::rootfs
