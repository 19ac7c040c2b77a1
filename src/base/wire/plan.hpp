#pragma once

#include "base/wire/codec.hpp"

/// Starting a sandbox: hutch-init sends `Unshared`, and answers the request `Fork` with `Forked`.
/// PID 1 then gets a `Plan`, and sends `Ready`. All that init sends is a `Reply`.
namespace hutch::wire {

inline constexpr int kControlFd = 3;
inline constexpr int kOwnerFd = 4;  ///< A pidfd of the process whose death ends the sandbox.
inline constexpr std::uint32_t kVersion = 8;
inline constexpr unsigned kUserId = 1000;  ///< Of commands, and of their group.
inline constexpr const char* kHostName = "hutch";
inline constexpr const char* kOwnCgroup = "/sys/fs/cgroup";  ///< Where commands see their limits.

/// On an image, where hutch keeps its own files, and the program that starts each command.
inline constexpr const char* kImageFiles = "/.hutch";
inline constexpr const char* kEnter = "/.hutch/enter";

/// Where the monitor of a virtual machine finds the session's root.
inline constexpr const char* kSessionRoot = "/session";

/// With this argument and a socket's path, hutch-init makes no sandbox, but answers each `Launch`.
inline constexpr const char* kServeLaunches = "--serve-launches";

/// Starts another hutch-init, whose two descriptors come with this. The reply is `Done`.
struct Launch {};

struct Unshared {
  std::uint32_t version = kVersion;
  WIRE_FIELDS(version)
};

/// It may come with the v2 cgroup that PID 1 is to be born in.
struct Fork {};

struct Forked {
  std::int32_t pid = 0;  ///< Of PID 1, as the host sees it. It is a sibling of the sender.
  bool in_cgroup = false;
  WIRE_FIELDS(pid, in_cgroup)
};

/// One step in building the root.
struct Node {
  enum class Kind : std::uint8_t {
    Directory,
    File,        ///< `source` is its content.
    ClosedFile,  ///< Nobody can open these two.
    ClosedDirectory,
    Symlink,     ///< `source` is what it says.
    SystemFile,  ///< For these two, `source` is a path that only its owner could swap, which is
                 ///< bound
    SystemDir,   ///< by name, as that is quicker. A relative one starts at `Plan::system_root`.
    Bind,        ///< `source` is a host path with no symlink in it.
    Attach,      ///< `source` is a host path, which `fd` is a detached mount of.
    Tmpfs,       ///< `source` is its options.
    Proc,
    Terminals,
    Again,   ///< `source` is a path in the new root. The parents of `target` are made if need be.
    Layers,  ///< `Plan::overlay`.
  };

  Kind kind = Kind::Directory;
  std::string target;  ///< Relative to the new root. Its parent comes earlier.
  std::string source;
  std::uint64_t attributes = 0;  ///< `MOUNT_ATTR_` flags, besides `NOSUID`, which all mounts get.
  std::uint32_t fd = 0;          ///< An index into the descriptors that came with the plan.
  WIRE_FIELDS(kind, target, source, attributes, fd)
};

/// `Refusals` are the addresses, writes and programs that the sandbox refuses.
enum class Watch : std::uint8_t { Nothing, Refusals, Everything };

/// Secret numbers that the filter knows init's own calls by.
struct Marks {
  std::uint64_t unwatched = 0;
  std::uint64_t trusted_low = 0;
  std::uint64_t trusted_high = 0;
  WIRE_FIELDS(unwatched, trusted_low, trusted_high)
};

/// The layers of an image or a template.
struct Overlay {
  std::vector<std::string> directories;  ///< As `sys::new_overlay` takes them.
  std::string options;
  std::uint32_t fd = 0;  ///< With no directories, the index of one that the host has mounted.
  WIRE_FIELDS(directories, options, fd)
};

struct Plan {
  bool clear_groups = false;
  std::optional<Node> volume;  ///< Attached at its `source` first, for later nodes to find.
  std::string system_root;
  std::vector<Node> nodes;
  std::string cgroup_links;  ///< If set, the directory in which each command's cgroup gets a link.
  bool loopback = false;
  std::uint16_t proxy_port = 0;  ///< If not 0, a socket that listens there comes with `Ready`.
  Watch watch = Watch::Nothing;
  std::vector<std::string> watched_paths;  ///< Any use of a path under these is reported.
  std::vector<std::string> own_paths;      ///< Unless it is under one of these.
  std::vector<std::string> noise;  ///< A failed write to a path with one of these in it is not.
  std::string filter;              ///< Classic BPF.
  Marks marks;
  bool debugging = false;     ///< Commands may trace each other, so init does not trace them.
  bool denial_kills = true;   ///< Otherwise a denied call fails with EPERM.
  bool needs_mounts = false;  ///< The sandbox ends if the host takes one of its mounts away.
  std::optional<Overlay> overlay;
  bool root_inside = false;              ///< The overlay is the root, and commands start as user 0.
  std::vector<std::string> sealed{"."};  ///< The mounts to make read-only once they are built.

  /// If not 0, this many of the nodes come first and make a monitor's root, which has the other
  /// root at `kSessionRoot`. The sandbox then ends when its first command does.
  std::uint32_t monitor_nodes = 0;
  WIRE_FIELDS(clear_groups, volume, system_root, nodes, cgroup_links, loopback, proxy_port, watch,
              watched_paths, own_paths, noise, filter, marks, debugging, denial_kills, needs_mounts,
              overlay, root_inside, sealed, monitor_nodes)
};

/// Comes with the session's root directory.
struct Ready {};

}  // namespace hutch::wire
