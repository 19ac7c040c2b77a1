#pragma once

#include "base/wire/messages.hpp"
#include "base/wire/plan.hpp"
#include "isolation/channel/tunnel.hpp"
#include "isolation/whole_file.hpp"

namespace hutch {

inline auto wire_fields(FileInfo::Details& value) {
  return std::tie(value.path, value.owner, value.group, value.real_path, value.real_type,
                  value.real_mode, value.attributes);
}
inline auto wire_fields(FileInfo& value) {
  return std::tie(value.name, value.type, value.size, value.mode, value.modified, value.uid,
                  value.gid, value.target, value.details);
}
inline auto wire_fields(TerminalSize& value) { return std::tie(value.rows, value.columns); }

}  // namespace hutch

/// What the host asks of the agent in a virtual machine. A request goes to the relay in a
/// `Tunnel::Opening`, whose first lane has packets and carries each `wire::Reply`. If the machine
/// dies, the relay puts an error there. The host must take every reply to be hostile.
namespace hutch::isolation::vm {

/// In the guest, the session's root is at both of these. The first is read-only and cached, so it
/// serves only for what never changes. Without the slash, each is the tag of its 9p device.
inline constexpr const char* kCachedRoot = "/cached";
inline constexpr const char* kLiveRoot = "/live";

/// In the initramfs, the kernel modules, to be loaded in the order of their names.
inline constexpr const char* kModules = "/modules";

/// The first request, which has the agent make its sandbox. The reply is `Done`.
struct Boot {
  std::string policy;  ///< As TOML, with nothing in it about the host.

  /// The nodes that come before and after those that the guest's kernel provides.
  std::vector<wire::Node> system, shares;
  std::vector<std::string> sealed;
  std::string project_path;
  bool root_inside = false;
  bool has_users = false;
  sys::Owner user;  ///< That of an image.
  std::vector<std::uint64_t> entropy;
  WIRE_FIELDS(policy, system, shares, sealed, project_path, root_inside, has_users, user.uid,
              user.gid, entropy)
};

/// A guest knows the time only to the second by itself. There is no reply.
struct SetClock {
  std::chrono::nanoseconds time{0};
  WIRE_FIELDS(time)
};

/// Runs a command. The first lane takes `wire::Order`s and gives `Progress`. Then come a lane for
/// the output and, if they are wanted, one for the errors and one for the input.
struct Run {
  wire::Start start;  ///< Its `cgroup` is the host's name for it.
  std::optional<TerminalSize> terminal;
  std::chrono::nanoseconds time{0};  ///< By the host's clock.
  WIRE_FIELDS(start, terminal, time)
};

struct Progress {
  wire::Report report;
  std::uint64_t oom_kills = 0;  ///< These two count since the last one.
  std::uint64_t refused_forks = 0;
  std::uint32_t peak_processes = 0;

  /// How much output came before the report. It may still be on its way.
  std::uint64_t output = 0;
  std::uint64_t errors = 0;
  WIRE_FIELDS(report, oom_kills, refused_forks, peak_processes, output, errors)
};

/// The second lane becomes a connection to the sandbox's loopback. The reply is `Done`.
struct Connect {
  std::uint16_t port = 0;
  WIRE_FIELDS(port)
};

/// The reply is `Done`. The pause lasts while the lane is open, and either side may close it.
struct Pause {
  std::vector<std::string> untimed;
  WIRE_FIELDS(untimed)
};

/// The reply is `Done`.
struct SetLimits {
  std::uint32_t pids = 0;
  double cpus = 0;
  WIRE_FIELDS(pids, cpus)
};

/// The reply is a `std::uint64_t`.
struct CountProcesses {};

/// One of the calls of `Files`. The reply is a `FileAnswer`. Content follows the answer to `Open`,
/// and the first answer to `Write` or `Create`, in `Piece`s that end with an empty one. After
/// `Write` has them all, and after each piece for `Create`, there is another answer.
struct FileCall {
  enum class Kind : std::uint8_t {
    Open,
    Write,
    Create,
    ReadLink,
    MakeDirectory,
    MakeSymlink,
    List,
    Stat,
    Examine,
    Remove,
    Rename,
    IsNearlyFull,
  };

  Kind kind = Kind::Open;
  std::string path;
  std::string other;  ///< A symlink's target, or a new path.
  std::uint32_t depth = 0;
  Attributes attributes;
  WIRE_FIELDS(kind, path, other, depth, attributes.mode, attributes.modified,
              attributes.keeps_access, attributes.obeys_umask, attributes.extended)
};

struct FileAnswer {
  std::vector<FileInfo> files;
  std::string text;
  bool flag = false;
  std::uint64_t size = 0;
  std::uint64_t stored = 0;
  std::uint64_t identity = 0;
  WIRE_FIELDS(files, text, flag, size, stored, identity)
};

struct Piece {
  /// One of this size still travels inside its packet.
  static constexpr std::size_t kSize = 31 << 10;

  std::string bytes;
  WIRE_FIELDS(bytes)
};

/// New kinds go at the end. See `session::kKeeperVersion`.
using Request =
    std::variant<Boot, SetClock, Run, Connect, Pause, SetLimits, CountProcesses, FileCall>;

}  // namespace hutch::isolation::vm
