#include "sandbox/layout.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "policy/validate.hpp"
#include "sys/mount.hpp"
#include "sys/text.hpp"

namespace hutch::sandbox {
namespace {

using NodeKind = wire::Node::Kind;

constexpr std::uint64_t kReadOnly = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV;
constexpr std::uint64_t kDevice = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC;

/// A file of up to this size is copied in, which is quicker than mounting it.
constexpr off_t kLargestCopied = 4 << 10;

/// What programs on Debian, Ubuntu and Fedora need of /etc. None of it holds a key or a password,
/// so the settings of pip, npm, git and Maven are not here. A final "*" matches any ending.
constexpr std::string_view kEtc =
    // The loader, and which program is which.
    "ld.so.cache ld.so.conf alternatives os-release lsb-release debian_version "
    // Time, text, and the names of file types and ports.
    "localtime timezone locale.alias inputrc terminfo mime.types magic protocols services "
    // Trust anchors.
    "ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted pki/ca-trust pki/java "
    "pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies "
    // Documents and pictures.
    "fonts libreoffice papersize ghostscript ImageMagick* matplotlibrc texmf groff xml "
    // Languages and editors.
    "python3* perl java* jvm* maven/m2.conf maven/logging R mono vim vimrc manpath.config";

std::string tmpfs_options(std::uint64_t size) {
  const std::uint64_t inodes = std::max<std::uint64_t>(1024, size / 4096);
  return "mode=1777,size=" + std::to_string(size) + ",nr_inodes=" + std::to_string(inodes);
}

/// Follows no symlink. /etc is known to be none, so most paths take only one call.
Result<struct stat> examine(const sys::Dir& root, const std::string& path) {
  const std::size_t last = path.rfind('/');
  if (last == std::string::npos || path.substr(0, last) == "etc") return root.status(path);
  return TRY(root.open_file(path, O_PATH | O_NOFOLLOW)).status();
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): once for each part of a path
void Layout::add(NodeKind kind, const std::string& target, std::string source,
                 std::uint64_t attributes, std::uint32_t fd) {
  const std::string parent = sys::parent_of(target);
  const bool in_a_mount = std::ranges::any_of(
      mounts_, [&](const std::string& top) { return sys::is_within(parent, top); });
  if (!in_a_mount && !directories_.contains(parent)) add(NodeKind::Directory, parent);
  if (kind == NodeKind::Directory) directories_.insert(target);
  if (kind >= NodeKind::SystemFile) mounts_.push_back(target);
  nodes_.push_back({kind, target.substr(1), std::move(source), attributes, fd});
}

Result<> Layout::add_system(const std::string& root_path) {
  const sys::Dir root = TRY(sys::Dir::open(root_path));
  for (const std::string_view dir : policy::kSystemDirs) TRY(bring(root, std::string(dir)));
  if (nodes_.empty()) {
    return sys::fail(ErrorCode::InvalidPolicy,
                     "filesystem.root: " + root.path() + " has no /usr or /bin");
  }
  // Without it, each program that draws text would read every font first.
  TRY(bring(root, "/var/cache/fontconfig"));
  const Result<sys::Dir> etc = root.open_dir("etc");
  if (!etc) return {};
  const std::vector<std::string_view> wanted = sys::split(kEtc, " ");
  for (const sys::Dir::Entry& entry : TRY(etc->entries())) {
    for (const std::string_view name : wanted) {
      if (name[0] != entry.name[0]) continue;
      if (name.ends_with('*') && entry.name.starts_with(name.substr(0, name.size() - 1))) {
        TRY(bring(root, "/etc/" + entry.name));
      } else if (sys::is_within(name, entry.name)) {
        TRY(bring(root, "/etc/" + std::string(name)));
      }
    }
  }
  return {};
}

/// A symlink stays one, so that it is followed inside the sandbox, not on the host.
Result<> Layout::bring(const sys::Dir& root, const std::string& path) {
  const std::string relative = path.substr(1);
  const Result<struct stat> found = examine(root, relative);
  if (!found &&
      sys::contains(std::array{ENOENT, ENOTDIR, ELOOP, EACCES}, found.error().system_error))
    return {};
  const struct stat status = TRY(found);
  if (S_ISLNK(status.st_mode)) {
    add(NodeKind::Symlink, path, TRY(root.read_link(relative)));
  } else if ((status.st_mode & S_IROTH) == 0) {
    return {};
  } else if (S_ISREG(status.st_mode) && status.st_size <= kLargestCopied) {
    add(NodeKind::File, path, TRY(root.read(relative)));
  } else {
    add(S_ISDIR(status.st_mode) ? NodeKind::SystemDir : NodeKind::SystemFile, path, relative,
        kReadOnly);
  }
  return {};
}

void Layout::add_private(const Policy& policy) {
  add(NodeKind::File, "/etc/passwd",
      "agent:x:1000:1000:agent:/home/agent:/bin/sh\n"
      "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n");
  add(NodeKind::File, "/etc/group", "agent:x:1000:\nnogroup:x:65534:\n");
  add(NodeKind::File, "/etc/hosts", "127.0.0.1 localhost hutch\n::1 localhost\n");
  add(NodeKind::File, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
  add(NodeKind::File, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
  add(NodeKind::Symlink, "/etc/mtab", "/proc/self/mounts");
  add_devices(policy);

  add(NodeKind::Proc, "/proc", {}, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
  // No namespace covers these: the caller's keys, and a boot line that may hold a token.
  for (const char* secret : {"/proc/keys", "/proc/cmdline"}) {
    if (access(secret, F_OK) == 0) add(NodeKind::SystemFile, secret, "/dev/null", kDevice);
  }
#ifdef __aarch64__
  // The cpuinfo library, which PyTorch and ONNX Runtime use, aborts on Arm without these.
  for (const char* list : {"/sys/devices/system/cpu/possible", "/sys/devices/system/cpu/present"}) {
    if (Result<std::string> text = sys::read_file(list))
      add(NodeKind::File, list, *std::move(text));
  }
#endif
  add(NodeKind::Tmpfs, "/tmp", tmpfs_options(policy.limits.tmp),
      MOUNT_ATTR_NODEV | (policy.filesystem.tmp_exec ? 0 : MOUNT_ATTR_NOEXEC));
}

void Layout::add_devices(const Policy& policy) {
  const auto device = [&](const char* path) { add(NodeKind::SystemFile, path, path, kDevice); };
  for (const char* path : {"/dev/null", "/dev/zero", "/dev/urandom"}) device(path);
  if (policy.profile == Profile::Strict) return;
  for (const char* path : {"/dev/random", "/dev/full", "/dev/tty"}) device(path);
  // Terminals come from one pool for the whole host.
  add(NodeKind::Terminals, "/dev/pts", "ptmxmode=0666,mode=0620,max=64", MOUNT_ATTR_NOEXEC);
  add(NodeKind::Tmpfs, "/dev/shm", tmpfs_options(policy.limits.tmp),
      MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
  add(NodeKind::Symlink, "/dev/ptmx", "pts/ptmx");
  add(NodeKind::Symlink, "/dev/fd", "/proc/self/fd");
  add(NodeKind::Symlink, "/dev/stdin", "/proc/self/fd/0");
  add(NodeKind::Symlink, "/dev/stdout", "/proc/self/fd/1");
  add(NodeKind::Symlink, "/dev/stderr", "/proc/self/fd/2");
}

}  // namespace hutch::sandbox
