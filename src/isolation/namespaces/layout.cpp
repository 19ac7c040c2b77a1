#include "isolation/namespaces/layout.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/sys/mount.hpp"
#include "base/sys/text.hpp"
#include "isolation/rootfs/lists.hpp"
#include "isolation/rootfs/visit.hpp"
#include "policy/environment.hpp"
#include "policy/validate.hpp"

namespace hutch::isolation::namespaces {
namespace {

using NodeKind = wire::Node::Kind;

constexpr std::uint64_t kDevice = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC;

/// The system's own would make a login shell forget the policy's PATH.
constexpr const char* kLoginProfile = R"(if [ "${PS1-}" ] && [ "${BASH-}" ]; then
  PS1='\u@\h:\w\$ '
fi
for script in /etc/profile.d/*.sh; do
  if [ -r "$script" ]; then . "$script"; fi
done
unset script
)";

std::string tmpfs_options(std::uint64_t size) {
  const std::uint64_t inodes = std::max<std::uint64_t>(1024, size / 4096);
  return "mode=1777,size=" + std::to_string(size) + ",nr_inodes=" + std::to_string(inodes);
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): once for each part of a path
void Layout::add(NodeKind kind, const std::string& target, std::string source,
                 std::uint64_t attributes, std::uint32_t fd) {
  const std::string parent = sys::parent_of(target);
  const bool in_a_mount = std::ranges::any_of(
      mounts_, [&](const std::string& top) { return sys::is_within(parent, top); });
  if (!in_a_mount && !directories_.contains(parent)) add(NodeKind::Directory, parent);
  if (kind == NodeKind::Directory && !directories_.insert(target).second) return;
  if (kind >= NodeKind::SystemFile) mounts_.push_back(target);
  nodes_.push_back({kind, target.substr(1), std::move(source), attributes, fd});
}

void Layout::add(const Share& share, std::vector<int>& fds) {
  const auto& [mount, detached] = share;
  add(detached ? NodeKind::Attach : NodeKind::Bind, mount.target, mount.source,
      mount.writable ? MOUNT_ATTR_NODEV : kReadOnly, fds.size());
  if (detached) fds.push_back(detached.get());
}

// While init builds the new root, it is on top of the host's, and ".." leads up to it.
void Layout::add_again(NodeKind kind, const std::string& target, const std::string& source) {
  add(kind, target, "/.." + source, kReadOnly);
}

bool Layout::is_free(std::string_view path) const {
  return std::ranges::none_of(policy_.filesystem.mounts, [&](const Mount& mount) {
    const std::string target = sys::normalise(mount.target);
    return sys::is_within(target, path) || sys::is_within(path, target);
  });
}

Result<> Layout::add_programs(const std::string& system_path) {
  const sys::Dir system = TRY(sys::Dir::open(system_path));
  for (const std::string_view dir : policy::kSystemDirs) TRY(bring(system, std::string(dir)));
  if (nodes_.empty()) {
    return sys::fail(ErrorCode::InvalidPolicy,
                     "filesystem.root: " + system.path() + " has no /usr or /bin");
  }
  return {};
}

bool Layout::has_places_in(const rootfs::Prepared& root, const std::string& dir) const {
  return std::ranges::all_of(policy_.filesystem.mounts, [&](const Mount& mount) {
    const std::string target = sys::normalise(mount.target);
    if (sys::is_within(dir, target)) return false;
    return !sys::is_within(target, dir) || sys::Dir::open(root.system())
                                               .and_then([&](const sys::Dir& system) {
                                                 return system.open_file(target.substr(1), O_PATH);
                                               })
                                               .has_value();
  });
}

void Layout::add_program_data(const rootfs::Prepared& root) {
  for (const std::string& dir : root.manifest().shared) {
    if (has_places_in(root, dir)) add(NodeKind::SystemDir, dir, dir.substr(1), kReadOnly);
  }
  for (const std::string& dir : root.manifest().temporary) {
    if (is_free(dir)) add(NodeKind::Symlink, dir, "/tmp");
  }
  for (const std::string& path : root.manifest().covered) {
    const std::string blank = own_files_ + ("/blank-" + std::to_string(nodes_.size()));
    if (path.ends_with('/')) {
      add(NodeKind::Directory, blank);
      add_again(NodeKind::SystemDir, sys::normalise(path), blank);
    } else if (path.ends_with("/settings.xml")) {
      add(NodeKind::File, blank, rootfs::kBlankMavenSettings);
      add_again(NodeKind::SystemFile, path, blank);
    } else {
      add(NodeKind::SystemFile, path, "/dev/null", kDevice);
    }
  }
}

/// A symlink stays one, so that it is followed inside the sandbox, not on the host.
Result<> Layout::bring(const sys::Dir& system, const std::string& path) {
  const std::string name = path.substr(1);
  const Result<struct stat> found = system.status(name);
  if (!found && rootfs::is_unreachable(found.error())) return {};
  const struct stat status = TRY(found);
  if (S_ISLNK(status.st_mode)) {
    add(NodeKind::Symlink, path, TRY(system.read_link(name)));
  } else if (S_ISDIR(status.st_mode) && (status.st_mode & S_IROTH) != 0) {
    add(NodeKind::SystemDir, path, name, kReadOnly);
  }
  return {};
}

void Layout::add_authorities(const wire::Authorities& authorities) {
  const std::string dir = own_files_ + "/trust/";
  add(NodeKind::File, dir + sys::name_of(policy::kTrustFile), authorities.pem);
  add(NodeKind::File, dir + sys::name_of(policy::kJavaTrustFile), authorities.java_key_store);
}

std::vector<std::string> Layout::add_places_on_image() {
  std::vector<std::string> places{own_files_.substr(1), "dev", "sys"};
  for (const std::string& name : places) {
    nodes_.push_back({NodeKind::Tmpfs, name, "mode=0755,size=4m,nr_inodes=4096", MOUNT_ATTR_NODEV});
    directories_.insert("/" + name);
  }
  // As a mount point it cannot be moved, and so neither can the uploads.
  add(NodeKind::Again, kWorkspace, kWorkspace + 1);
  return places;
}

void Layout::add_files_for_image(const Blueprint& blueprint, std::vector<int>& fds) {
  if (!blueprint.root_inside) return;
  add(blueprint.root_inside->enter, fds);
  // With one user, apt would find that it cannot stop being root.
  std::string apt = blueprint.root_inside->ids.has_range ? "" : "APT::Sandbox::User \"root\";\n";
  if (!policy_.network.empty()) {
    add_authorities(blueprint.trusted_authorities);
    apt += std::string("Acquire::https::CaInfo \"") + kImageTrustDir + "/" +
           sys::name_of(policy::kTrustFile) + "\";\n";
    // Programs such as `su -` drop the variables that name the proxy.
    for (const std::string scheme : {"http", "https"}) {
      apt += "Acquire::" + scheme +
             "::Proxy \"http://127.0.0.1:" + std::to_string(policy::kProxyPort) + "\";\n";
    }
  }
  add(NodeKind::File, own_files_ + "/apt.conf", apt);
}

// The whole overlay is mounted where the workspace will be, so that in the end it is covered.
void Layout::add_template() {
  add(NodeKind::Layers, kWorkspace);
  add(NodeKind::Again, policy::home_of(policy_), (kWorkspace + 1) + std::string(kHome));
  for (const char* part : {kVarTmp, kWorkspace})
    add(NodeKind::Again, part, (kWorkspace + 1) + std::string(part));
}

Result<> Layout::add_account(const rootfs::Prepared& root) {
  const std::string& name = policy_.filesystem.account;
  if (name.empty()) return {};
  const std::string home = policy::home_of(policy_);
  if (home != kHome) add(NodeKind::Symlink, kHome, name);
  add(NodeKind::Symlink, std::string(policy::kStandInsDir) + "/sudo", wire::kEnter);
  const auto replace = [&](const std::string& path, const std::string& content) {
    const std::string copy = own_files_ + "/" + sys::name_of(path);
    add(NodeKind::File, copy, content);
    add_again(NodeKind::SystemFile, path, copy);
  };
  struct stat profile {};
  if (is_free("/etc/profile") && lstat(root.copy_of("/etc/profile").c_str(), &profile) == 0 &&
      S_ISREG(profile.st_mode))
    replace("/etc/profile", kLoginProfile);
  const std::string id = std::to_string(wire::kUserId);
  const std::pair<std::string, std::string> entries[] = {
      {"/etc/passwd",
       sys::join(std::array<std::string, 7>{name, "x", id, id, name, home, "/bin/sh"}, ":")},
      {"/etc/group", name + ":x:" + id + ":"}};
  for (const auto& [path, entry] : entries) {
    if (!is_free(path)) continue;
    const std::string prepared = TRY(sys::read_file(root.copy_of(path), 1 << 20));
    std::string accounts;
    for (const std::string_view line : sys::split(prepared, "\n")) {
      const std::string_view owner = line.substr(0, line.find(':'));
      if (owner == policy::kDefaultAccount) {
        accounts.append(entry) += '\n';
      } else if (owner != name) {
        accounts.append(line) += '\n';
      }
    }
    replace(path, accounts);
  }
  return {};
}

void Layout::add_trust(const rootfs::Prepared& root, const wire::Authorities& authorities) {
  const std::string dir = own_files_ + "/trust";
  const std::string pem = dir + "/" + sys::name_of(policy::kTrustFile);
  add_authorities(authorities);
  add_again(NodeKind::SystemDir, policy::kTrustDir, dir);
  for (const std::string& bundle : root.manifest().bundles) {
    if (is_free(bundle)) add_again(NodeKind::SystemFile, bundle, pem);
  }
}

void Layout::add_private() {
  add_devices();
  add(NodeKind::Proc, "/proc", {}, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
  // No namespace covers these: the caller's keys, and a boot line that may hold a token.
  for (const char* secret : {"/proc/keys", "/proc/cmdline"}) {
    if (access(secret, F_OK) == 0) add(NodeKind::SystemFile, secret, "/dev/null", kDevice);
  }
  add(NodeKind::Tmpfs, "/tmp", tmpfs_options(policy_.limits.tmp),
      MOUNT_ATTR_NODEV | (policy_.filesystem.tmp_exec ? 0 : MOUNT_ATTR_NOEXEC));
}

void Layout::add_workspace_views(const Blueprint& blueprint) {
  const auto again = [&](const std::string& target, const std::string& source,
                         std::uint64_t attributes) {
    nodes_.push_back({NodeKind::Again, target.substr(1), source.substr(1), attributes});
  };
  const std::string file = own_files_ + "/hidden-file";
  const std::string directory = own_files_ + "/hidden-directory";
  if (!policy_.filesystem.hide.empty()) {
    add(NodeKind::ClosedFile, file);
    add(NodeKind::ClosedDirectory, directory);
  }
  for (const auto& [kind, path] : blueprint.guards) {
    switch (kind) {
      case Guard::Kind::Pinned: again(path, path, 0); break;
      case Guard::Kind::ReadOnly: again(path, path, kReadOnly); break;
      case Guard::Kind::HiddenFile: again(path, file, kReadOnly); break;
      case Guard::Kind::HiddenDirectory: again(path, directory, kReadOnly); break;
    }
  }
  if (!blueprint.project_path.empty()) again(blueprint.project_path, kWorkspace, 0);
}

void Layout::add_devices() {
  const auto device = [&](const char* path) { add(NodeKind::SystemFile, path, path, kDevice); };
  for (const char* path : {"/dev/null", "/dev/zero", "/dev/urandom"}) device(path);
  if (policy_.profile == Profile::Strict) return;
  for (const char* path : {"/dev/random", "/dev/full", "/dev/tty"}) device(path);
  // Terminals come from one pool for the whole host.
  add(NodeKind::Terminals, "/dev/pts", "ptmxmode=0666,mode=0620,max=64", MOUNT_ATTR_NOEXEC);
  add(NodeKind::Tmpfs, "/dev/shm", tmpfs_options(policy_.limits.tmp),
      MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
  add(NodeKind::Symlink, "/dev/ptmx", "pts/ptmx");
  add(NodeKind::Symlink, "/dev/fd", "/proc/self/fd");
  add(NodeKind::Symlink, "/dev/stdin", "/proc/self/fd/0");
  add(NodeKind::Symlink, "/dev/stdout", "/proc/self/fd/1");
  add(NodeKind::Symlink, "/dev/stderr", "/proc/self/fd/2");
}

}  // namespace hutch::isolation::namespaces
