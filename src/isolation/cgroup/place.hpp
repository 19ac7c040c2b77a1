#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/sys/dir.hpp"

namespace hutch::cgroup {

inline constexpr const char* kMountPoint = "/sys/fs/cgroup";

/// `kFreezer` is the v1 hierarchy of that name. Under v2 any cgroup can be frozen.
enum Controller : std::uint8_t {
  kMemory = 1,
  kPids = 2,
  kCpu = 4,
  kCpuUsage = 8,
  kAll = 15,
  kFreezer = 16
};

/// A cgroup in one hierarchy. Under v2 there is one, with every controller.
struct Node {
  sys::Dir dir;
  std::uint8_t controllers = 0;
};

/// A cgroup by its path, so that an idle sandbox holds no descriptor for it.
struct Address {
  std::string path;
  std::uint8_t controllers = 0;
};

std::vector<Address> addresses_of(std::span<const Node> nodes);
Result<std::vector<Node>> open_all(std::span<const Address> addresses);

/// Where this process may make cgroups.
struct Place {
  bool unified = false;
  std::vector<Node> nodes;  ///< Empty if it takes a scope from the user's systemd.

  [[nodiscard]] bool needs_scope() const { return nodes.empty(); }
};

/// Tries HUTCH_CGROUP, then the process's own cgroup or one above it, then a systemd scope.
Result<Place> locate();

/// Under v1, the path of the freezer cgroup in which this process may make others. Only a pause
/// needs it, so it is no part of a `Place`.
Result<std::string> locate_freezer();

/// The delegated systemd scope that a process is in. The process is moved into a child of it.
Result<Place> use_scope_of(pid_t process);

/// Gives the children of a v2 cgroup the three controllers.
Result<> enable_controllers(const sys::Dir& dir);

/// `error`, as the host's fault and with the fix that fits it.
sys::Failure explain(Error error, bool unified);

}  // namespace hutch::cgroup
