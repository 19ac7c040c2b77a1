#pragma once

#include "base/wire/egress.hpp"
#include "isolation/guest.hpp"
#include "isolation/layers.hpp"
#include "isolation/rootfs/prepared.hpp"
#include "isolation/share.hpp"

/// What every kind of sandbox offers: a `Machine` for its one owner, a `Guest` for each process
/// that uses it, and an `Execution` for each command.
namespace hutch::isolation {

/// A mount on a path in the workspace. Commands cannot remove or rename a mount point.
struct Guard {
  /// In order of strength. `Pinned` only keeps the path in its place.
  enum class Kind : std::uint8_t { Pinned, ReadOnly, HiddenFile, HiddenDirectory };

  Kind kind = Kind::Pinned;
  std::string path;  ///< As the sandbox sees it. Only its last part can be a symlink.
};

/// Everything that a sandbox is made from.
struct Blueprint {
  Policy policy;  ///< With its bundles folded in. Its mounts are among the shares.
  sys::Owner user;
  std::vector<Share> shares;
  std::optional<Share>
      volume;  ///< A filesystem that is not mounted on the host, with shares in it.
  const rootfs::Prepared* root = nullptr;  ///< It must outlive the sandbox.
  std::vector<Share> copies;               ///< The prepared root's directories.
  wire::Authorities trusted_authorities;
  std::vector<Guard> guards;
  std::string project_path;  ///< If set, the workspace appears here too.
  std::optional<Layers> layers;
  std::optional<RootInside> root_inside;  ///< With it, there is no prepared root.
  bool is_for_one_command = false;        ///< Which comes at once. Then it is stopped.
};

/// What a sandbox's commands use, together.
struct Consumption {
  std::uint64_t memory = 0;
  std::chrono::microseconds cpu{0};  ///< Since the sandbox started.
  std::uint64_t processes = 0;
};

/// The owner's hold on a sandbox. When it goes, so does all that the sandbox had on the host.
class Machine {
 public:
  Machine() = default;
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  virtual ~Machine() = default;

  /// Applies every layer and limit, or fails. It is called once.
  virtual Result<std::shared_ptr<Guest>> start(const Blueprint& blueprint) = 0;

  virtual Result<> set_limits(const Limits& limits) = 0;

  [[nodiscard]] virtual Result<Consumption> consumption() const = 0;

  /// Freezes every command. The timeouts of the executions that `untimed` names stand still until
  /// `resume`. A command can still be killed.
  virtual Result<> pause(std::vector<std::string> untimed) = 0;
  virtual void resume() = 0;

  /// During a pause, a descriptor that becomes readable if the sandbox wakes by itself, because
  /// some `Guest` has used it. The owner then calls `resume`. At other times it is negative.
  [[nodiscard]] virtual int waking() const = 0;

  /// Whether code in the sandbox may go on after the host has killed every command.
  [[nodiscard]] virtual bool may_run_unasked() const { return false; }

  /// The socket that the sandbox's proxy port leads to, if it has one.
  virtual sys::Fd take_proxy_listener() = 0;

  /// Removes what crashed clients left, but not the executions that `kept` names.
  virtual void sweep(std::span<const std::string> kept) = 0;

  /// Kills every command, and returns when they have gone. The destructor finishes the rest.
  virtual void stop() = 0;
};

}  // namespace hutch::isolation
