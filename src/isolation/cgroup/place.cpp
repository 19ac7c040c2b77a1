#include "isolation/cgroup/place.hpp"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/sys/child.hpp"
#include "base/sys/installation.hpp"
#include "base/sys/text.hpp"
#include "isolation/cgroup/accounting.hpp"

namespace hutch::cgroup {
namespace {

constexpr std::array<std::pair<std::string_view, Controller>, 4> kControllers{
    {{"memory", kMemory}, {"pids", kPids}, {"cpu", kCpu}, {"cpuacct", kCpuUsage}}};

/// The child that the processes of a v2 cgroup are moved to, so that it can have controllers.
constexpr const char* kMovedTo = "main";

/// The first of the three controllers that is not in `list`.
std::optional<std::string> first_missing(std::string_view list) {
  for (const char* name : {"memory", "pids", "cpu"}) {
    if (!sys::contains(sys::split(list, " \n"), name)) return name;
  }
  return std::nullopt;
}

Result<> check_writable(const sys::Dir& dir, const char* entry) {
  for (const char* name : {".", entry}) {
    TRY(sys::check(faccessat(dir.fd().get(), name, W_OK, 0), "write to the cgroup", dir.path()));
  }
  return {};
}

/// HUTCH_CGROUP from the root of a hierarchy, whether or not it was given with the mount point.
std::string chosen_path(bool unified) {
  std::string path = sys::own_variable("HUTCH_CGROUP");
  if (path.empty()) return path;
  path = sys::normalise(path);
  if (!sys::is_within(path, kMountPoint)) return path;
  path = path.substr(std::string_view(kMountPoint).size()) + "/";
  return sys::normalise(unified ? path : path.substr(std::min(path.find('/', 1), path.size())));
}

Result<Place> locate_v1() {
  const std::string chosen = chosen_path(false);
  std::string memberships = TRY(sys::read_file("/proc/self/cgroup"));
  if (TRY(require_accounting(memberships))) memberships = TRY(sys::read_file("/proc/self/cgroup"));
  Place place;
  std::string found;
  for (const std::string_view line : sys::split(memberships, "\n")) {
    const std::size_t first = line.find(':') + 1;
    const std::string names(line.substr(first, line.find(':', first) - first));
    std::uint8_t controllers = 0;
    for (const auto& [name, bit] : kControllers) {
      if (sys::contains(sys::split(names, ","), name)) controllers |= bit;
    }
    if (controllers == 0) continue;
    const std::string top = std::string(kMountPoint) + "/" + names;
    const std::string own(line.substr(first + names.size() + 1));
    Result<sys::Dir> dir = sys::Dir::open(top + (chosen.empty() ? own : chosen));
    // A container may have only its own part of the hierarchy mounted.
    if (!dir && chosen.empty()) dir = sys::Dir::open(top);
    if (controllers == kCpuUsage && !(dir && check_writable(*dir, "."))) continue;
    place.nodes.push_back({TRY(std::move(dir)), controllers});
    for (const std::string_view name : sys::split(names, ",")) found.append(name) += ' ';
  }
  if (const auto missing = first_missing(found)) {
    return sys::fail(ErrorCode::HostNotReady,
                     "no cgroup hierarchy has the " + *missing + " controller",
                     "Mount cgroup2 at /sys/fs/cgroup, and boot without cgroup_disable=.");
  }
  return place;
}

Result<sys::Dir> unified_cgroup_of(const std::string& pid) {
  const std::string memberships = "\n" + TRY(sys::read_file("/proc/" + pid + "/cgroup"));
  const std::size_t start = memberships.find("\n0::/");
  if (start == std::string::npos) return sys::fail_errno("find the cgroup of", pid, ENOENT);
  const std::string path =
      memberships.substr(start + 4, memberships.find('\n', start + 1) - start - 4);
  return sys::Dir::open(sys::normalise(kMountPoint + path));
}

Result<> move_processes_down(const sys::Dir& dir) {
  const std::string child = kMovedTo;
  TRY(dir.make_dir_if_missing(child, 0755));
  const std::string members = TRY(dir.read("cgroup.procs"));
  for (const std::string_view pid : sys::split(members, "\n")) {
    const Result<> moved = dir.write_control(child + "/cgroup.procs", pid);
    if (!moved && moved.error().system_error != ESRCH) return moved;
  }
  return {};
}

bool is_delegated(const sys::Dir& dir) {
  for (const char* name : {"user.delegate", "trusted.delegate"}) {
    char mark = 0;
    if (fgetxattr(dir.fd().get(), name, &mark, 1) == 1 && mark == '1') return true;
  }
  // Before version 251, systemd sets only the mark that root alone can read. Every version gives
  // the cgroup to the service's user, and keeps the one above it.
  struct stat own {};
  struct stat above {};
  return geteuid() != 0 && fstat(dir.fd().get(), &own) == 0 && own.st_uid == geteuid() &&
         fstatat(dir.fd().get(), "..", &above, 0) == 0 && above.st_uid != geteuid();
}

/// A cgroup with processes in it cannot give controllers to children. They are moved only where
/// the operator asked for that, by HUTCH_CGROUP or by systemd's Delegate=yes.
Result<Place> use_v2(sys::Dir dir, bool may_move) {
  TRY(check_writable(dir, "cgroup.procs"));
  Result<> enabled = enable_controllers(dir);
  if (!enabled && enabled.error().system_error == EBUSY && may_move) {
    TRY(move_processes_down(dir));
    enabled = enable_controllers(dir);
  }
  TRY(enabled);
  Place place{.unified = true};
  place.nodes.push_back({std::move(dir), kAll});
  return place;
}

Result<Place> locate_v2() {
  const sys::Dir own = TRY(unified_cgroup_of("self"));
  if (const std::string chosen = chosen_path(true); !chosen.empty()) {
    const std::string path = sys::normalise(kMountPoint + chosen);
    return use_v2(TRY(sys::Dir::open(path)), path == own.path());
  }
  std::optional<Error> nearest;
  for (std::string path = own.path(); sys::is_within(path, kMountPoint);
       path = sys::parent_of(path)) {
    Result<Place> place =
        use_v2(TRY(sys::Dir::open(path)), path == own.path() && is_delegated(own));
    if (place) return place;
    if (!nearest) nearest = place.error();
  }
  const std::string manager = "/run/user/" + std::to_string(geteuid()) + "/systemd/private";
  if (access(manager.c_str(), W_OK) == 0) return Place{.unified = true};
  return sys::Failure(
      nearest.value_or(Error{.message = "this process is outside its cgroup namespace"}));
}

}  // namespace

std::vector<Address> addresses_of(std::span<const Node> nodes) {
  std::vector<Address> addresses;
  for (const Node& node : nodes) addresses.push_back({node.dir.path(), node.controllers});
  return addresses;
}

Result<std::vector<Node>> open_all(std::span<const Address> addresses) {
  std::vector<Node> nodes;
  for (const auto& [path, controllers] : addresses)
    nodes.push_back({TRY(sys::Dir::open(path)), controllers});
  return nodes;
}

Result<Place> locate() {
  struct statfs mounted {};
  const bool unified = statfs(kMountPoint, &mounted) == 0 && mounted.f_type == CGROUP2_SUPER_MAGIC;
  Result<Place> place = unified ? locate_v2() : locate_v1();
  if (!place) return explain(place.error(), unified);
  return place;
}

Result<std::string> locate_freezer() {
  // With another controller in its hierarchy, a move to the freezer would change a process's
  // limits.
  constexpr std::string_view kLine = ":freezer:";
  const std::string memberships = TRY(sys::read_file("/proc/self/cgroup"));
  const std::size_t found = memberships.find(kLine);
  const std::string top = std::string(kMountPoint) + "/freezer";
  if (found == std::string::npos || access(top.c_str(), F_OK) < 0) {
    return sys::fail(ErrorCode::HostNotReady,
                     "pausing needs the cgroup freezer, which is not mounted",
                     "Use cgroup v2. Or, as root: mkdir " + top +
                         " && mount -t cgroup -o freezer freezer " + top);
  }
  const std::size_t start = found + kLine.size();
  std::string own = top + memberships.substr(start, memberships.find('\n', start) - start);
  // A container may have only its own part of the hierarchy mounted.
  if (access(own.c_str(), F_OK) < 0) own = top;
  const std::string chosen = chosen_path(false);
  const std::string wanted = chosen.empty() ? own : top + chosen;
  for (const std::string& path : {wanted, own}) {
    if (access(path.c_str(), W_OK) == 0) return sys::normalise(path);
  }
  return sys::fail(ErrorCode::HostNotReady,
                   "pausing needs a freezer cgroup that this user can write to",
                   "As root: install -d -o " + std::to_string(geteuid()) + " " +
                       (chosen.empty() && sys::normalise(own) == top
                            ? top + "/hutch, and do the same for memory, pids, cpu and cpuacct. "
                                    "Then set HUTCH_CGROUP=/hutch"
                            : sys::normalise(wanted)) +
                       ". " + sys::setup_command() + " makes such cgroups at every boot.");
}

Result<Place> use_scope_of(pid_t process) {
  sys::Dir dir = TRY(unified_cgroup_of(std::to_string(process)));
  if (sys::name_of(dir.path()) == kMovedTo) dir = TRY(sys::Dir::open(sys::parent_of(dir.path())));
  return use_v2(std::move(dir), true);
}

Result<> enable_controllers(const sys::Dir& dir) {
  if (!first_missing(TRY(dir.read("cgroup.subtree_control")))) return {};
  if (const auto missing = first_missing(TRY(dir.read("cgroup.controllers")))) {
    return sys::fail(ErrorCode::HostNotReady,
                     "the cgroup " + dir.path() + " has no " + *missing + " controller",
                     "Run " + sys::setup_command() +
                         ", which has systemd delegate cpu, memory and pids to users. For a "
                         "service, set Delegate=yes.");
  }
  return dir.write_control("cgroup.subtree_control", "+memory +pids +cpu");
}

sys::Failure explain(Error error, bool unified) {
  error.code = ErrorCode::HostNotReady;
  if (!error.hint.empty()) return sys::Failure(std::move(error));
  if (error.system_error == EROFS) {
    error.hint =
        "The cgroups are read-only, as in a container. In Podman, add --security-opt unmask=ALL. "
        "In Docker 28 or later, add --security-opt writable-cgroups=true. In an older Docker, add "
        "--cap-add SYS_ADMIN --security-opt apparmor=unconfined, and remount /sys/fs/cgroup "
        "read-write. Then set HUTCH_CGROUP=/sys/fs/cgroup.";
  } else if (error.system_error == EBUSY) {
    error.hint =
        "A cgroup with processes in it cannot have limited children. Set HUTCH_CGROUP to "
        "your own cgroup to let hutch move them into a child, or to an empty one.";
  } else if (unified) {
    error.hint =
        "hutch needs a cgroup that it can write to. Log in through systemd (or `sudo loginctl "
        "enable-linger USER`), run as a service with Delegate=yes, or set HUTCH_CGROUP.";
  } else {
    error.hint =
        "hutch needs a cgroup that it can write to. As root: for c in memory pids cpu cpuacct "
        "freezer; do install -d -o USER /sys/fs/cgroup/$c/hutch; done. Then set "
        "HUTCH_CGROUP=/hutch.";
  }
  return sys::Failure(std::move(error));
}

}  // namespace hutch::cgroup
