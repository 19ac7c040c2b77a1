#include "policy/validate.hpp"

#include <dirent.h>

#include <algorithm>

#include "base/sys/dir.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transient.hpp"
#include "policy/document.hpp"
#include "policy/environment.hpp"
#include "policy/network.hpp"
#include "policy/syscalls/table.hpp"
#include "policy/units.hpp"

namespace hutch {
namespace policy {
namespace {

constexpr std::size_t kMaxMounts = 100;
constexpr std::size_t kMaxListed = 1000;

sys::Failure invalid(const std::string& message, std::string hint = {}) {
  return sys::fail(ErrorCode::InvalidPolicy, message, std::move(hint));
}

template <class T>
Result<> check_range(const char* key, T value, T least, T most, auto format) {
  if (value >= least && value <= most) return {};
  return invalid(std::string("limits.") + key + " must be from " + format(least) + " to " +
                 format(most));
}

Result<> check_limits(const Limits& limits) {
  using namespace std::chrono_literals;
  const auto size = [](const char* key, std::uint64_t value, std::uint64_t least,
                       std::uint64_t most = 1ULL << 50) {
    return check_range(key, value, least, most, format_size);
  };
  TRY(check_range<std::chrono::milliseconds>("timeout", limits.timeout, 1ms, 24h * 365,
                                             format_duration));
  TRY(size("memory", limits.memory, 1 << 20));
  TRY(check_range<double>("pids", limits.pids, 1, 1 << 22, format_number));
  TRY(check_range<double>("cpus", limits.cpus, 0.01, 4096, format_number));
  TRY(size("file_size", limits.file_size, 1));
  TRY(size("tmp", limits.tmp, 4 << 10));
  TRY(size("output", limits.output, 2, 1 << 30));
  TRY(size("audit", limits.audit, 256 << 10));
  if (limits.snapshots) TRY(size("snapshots", *limits.snapshots, 0));
  return limits.disk ? size("disk", *limits.disk, 1 << 20) : Result<>();
}

Result<> check_absolute(const std::string& key, const std::string& path) {
  if (path.starts_with('/') && is_plain_text(path)) return {};
  return invalid(key + ": " + sys::quoted(path) + " is not an absolute path");
}

bool overlap(std::string_view one, std::string_view other) {
  return sys::is_within(one, other) || sys::is_within(other, one);
}

Result<> check_mount(const Mount& mount, const Policy& policy) {
  TRY(check_absolute("filesystem.mounts", mount.source));
  TRY(check_absolute("filesystem.mounts", mount.target));
  TRY(check_source(sys::normalise(mount.source), mount.writable, {}));
  const std::string target = sys::normalise(mount.target);
  const std::string home = home_of(policy);
  for (const char* own : {"/workspace", "/home/agent", home.c_str(), "/tmp", "/var/tmp", "/proc",
                          "/dev", "/.hutch"}) {
    if (!overlap(target, own)) continue;
    return invalid("filesystem.mounts: the target " + sys::quoted(target) +
                       " overlaps the sandbox's own " + own,
                   "Choose a target such as /data or /opt/NAME.");
  }
  if (mount.writable && (in_system_dir(target) || sys::is_within(target, "/etc"))) {
    return breaks("destroy", "a writable mount at " + sys::quoted(target));
  }
  if (mount.writable && policy.limits.disk) {
    return invalid("limits.disk cannot count what is written to the mount " + sys::quoted(target),
                   "Make the mount read-only, or unset limits.disk.");
  }
  return {};
}

Result<> check_account(const std::string& name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  if (name.empty()) return {};
  if (name.size() > 32 || kLetters.find(name[0]) == std::string_view::npos ||
      name.find_first_not_of(std::string(kLetters) + "0123456789_-") != std::string::npos) {
    return invalid("filesystem.account: " + sys::quoted(name) + " is not a user name",
                   "Use up to 32 of a-z, 0-9, _ and -, and start with a letter.");
  }
  if (name == "root" || name == "nobody" || name == "nogroup")
    return invalid("filesystem.account: " + sys::quoted(name) + " is a system account");
  return {};
}

Result<> check_syscall(const std::string& name) {
  static const std::vector<std::string_view> known = syscalls::all_names();
  if (!sys::contains(known, name)) {
    return invalid("syscalls.allow: " + sys::quoted(name) + " is not a system call",
                   suggest(name, known));
  }
  if (name == "ptrace") {
    return invalid(breaks("syscalls", "allowing ptrace in full").value().message,
                   "For debuggers, set syscalls.debugging = true.");
  }
  if (!syscalls::can_be_added(name)) return breaks("syscalls", "allowing " + name + " in full");
  return {};
}

Result<> check_names(const char* key, const std::set<std::string>& names) {
  if (names.size() > kMaxListed) return invalid(std::string(key) + " has more than 1000 entries");
  for (const std::string& name : names) {
    if (name.empty() || !is_plain_text(name)) {
      return invalid(std::string(key) + ": " + sys::quoted(name) + " is not a name");
    }
  }
  return {};
}

Result<> check_workspace_paths(const std::string& key, const std::set<std::string>& paths) {
  if (paths.size() > kMaxMounts) return invalid(key + " has more than 100 paths");
  for (const std::string& path : paths) {
    const std::string named = key + ": " + sys::quoted(path);
    if (!is_plain_text(path) || path.starts_with('/') || path.starts_with("~/") ||
        sys::contains(sys::split(path, "/"), "..") || sys::normalise(path) == "/") {
      return invalid(named + " is not a path inside the workspace",
                     "Give it relative to the workspace, as in \".git/hooks\".");
    }
    if (path.find_first_of("*?") != std::string::npos)
      return invalid(named + " is a pattern", "List each file, or the directory that holds them.");
    if (sys::is_within(sys::normalise(path), "/uploads")) {
      return invalid(named + " is in the place of the uploads",
                     "Uploads are read-only already, and the model can always read them.");
    }
  }
  return {};
}

Result<> check_no_socket(const std::string& source) {
  struct stat status {};
  TRY(sys::check(stat(source.c_str(), &status), "examine", source));
  bool has_socket = S_ISSOCK(status.st_mode);
  if (S_ISDIR(status.st_mode)) {
    const auto entries = TRY(TRY(sys::Dir::open(source)).entries());
    has_socket = std::ranges::count(entries, DT_SOCK, &sys::Dir::Entry::type) > 0;
  }
  if (!has_socket) return {};
  return breaks("network", "mounting " + sys::quoted(source) + ", with a host socket in it,");
}

}  // namespace

bool in_system_dir(std::string_view path) {
  return std::ranges::any_of(kSystemDirs, [&](auto dir) { return sys::is_within(path, dir); });
}

sys::Failure breaks(std::string_view threat, const std::string& what) {
  return invalid(what + " would break the guarantee '" + std::string(threat) + "'",
                 "Grant something narrower. `hutch verify` lists the guarantees.");
}

Result<> check_source(const std::string& source, bool writable, const std::string& home) {
  const std::string mounting = "mounting " + sys::quoted(source);
  for (const char* secret : {"/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/root", "/home"}) {
    if (sys::is_within(secret, source)) return breaks("host-files", mounting);
  }
  if (sys::name_of(source) == ".ssh" || sys::is_within(source, "/etc/ssh")) {
    return breaks("host-files", mounting);
  }
  if (!home.empty() && overlap(source, home)) {
    return breaks("other-session", mounting + ", which overlaps HUTCH_HOME,");
  }
  for (const char* kernel : {"/proc", "/sys", "/dev"}) {
    if (sys::is_within(source, kernel) && !source.starts_with("/dev/shm/")) {
      return breaks("host-view", mounting);
    }
  }
  if (source == "/tmp" || sys::is_within("/var/run", source) || overlap(source, "/run/user") ||
      sys::is_within(sys::parent_of(source), "/var/run") || sys::parent_of(source) == "/run") {
    return breaks("network", mounting + ", where host services keep their sockets,");
  }
  const bool local = sys::is_within(source, "/usr/src") || source.starts_with("/usr/local/src");
  if (writable && !local && (in_system_dir(source) || sys::is_within(source, "/etc"))) {
    return breaks("destroy", mounting + " writable");
  }
  return {};
}

Result<std::vector<Mount>> resolve_mounts(const Policy& policy, const std::string& home) {
  std::vector<Mount> mounts = policy.filesystem.mounts;
  for (Mount& mount : mounts) {
    const Result<std::string> source = sys::real_path(mount.source);
    if (!source && sys::is_transient(source.error())) return sys::Failure(source.error());
    if (!source) return invalid("filesystem.mounts: " + source.error().message);
    mount = {*source, sys::normalise(mount.target), mount.writable};
    TRY(check_source(mount.source, mount.writable, home));
    TRY(check_no_socket(mount.source));
  }
  std::ranges::stable_sort(mounts, {}, &Mount::target);
  for (const Mount& outer : mounts) {
    for (const Mount& inner : mounts) {
      if (&inner == &outer || !sys::is_within(inner.target, outer.target)) continue;
      return invalid("filesystem.mounts: the targets " + sys::quoted(outer.target) + " and " +
                     sys::quoted(inner.target) + " overlap");
    }
  }
  return mounts;
}

}  // namespace policy

Result<> Policy::validate() const {
  using namespace policy;
  TRY(check_limits(limits));
  TRY(check_absolute("filesystem.root", filesystem.root));
  if (!is_plain_text(filesystem.image)) return invalid("filesystem.image is not a name");
  TRY(check_account(filesystem.account));
  if (!vm.kernel.empty()) TRY(check_absolute("vm.kernel", vm.kernel));
  if (filesystem.mounts.size() > kMaxMounts) return invalid("there are more than 100 mounts");
  for (const Mount& mount : filesystem.mounts) TRY(check_mount(mount, *this));
  TRY(check_workspace_paths("filesystem.protect", filesystem.protect));
  TRY(check_workspace_paths("filesystem.hide", filesystem.hide));
  for (const auto& [name, value] : environment) {
    const Result<> valid = check_variable(name, value);
    if (!valid) return invalid("environment: " + valid.error().message);
    if (!is_plain_text(name + value))
      return invalid("environment: " + sys::quoted(name) + " is not UTF-8");
  }
  TRY(check_names("tools", tools));
  if (commands) TRY(check_names("commands.allow", *commands));
  TRY(check_names("audit.sensitive", audit.sensitive));
  for (const std::string& path : audit.sensitive) TRY(check_absolute("audit.sensitive", path));
  for (const std::string& name : syscalls) TRY(check_syscall(name));
  if (network.size() > kMaxListed) return invalid("network.allow has more than 1000 rules");
  for (const NetworkRule& rule : network) TRY(check_rule(rule));
  return {};
}

}  // namespace hutch
