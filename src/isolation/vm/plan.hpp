#pragma once

#include "hutch/host.hpp"
#include "isolation/channel/messages.hpp"
#include "isolation/machine.hpp"

namespace hutch::isolation::vm {

/// What the monitor's root has, besides the host's programs.
struct MonitorFiles {
  std::vector<Share> shares;
  sys::Fd devices;  ///< If set, a mount with a KVM device that the sandbox's user can open.

  static Result<MonitorFiles> gather(const Host& host, const Blueprint& blueprint);
};

/// Plans the monitor's sandbox, which has the session's root inside its own. That has every mount
/// that a command would see, with the same flags, but nothing that comes from a kernel. `boot` gets
/// what the guest needs to make the same mounts again.
Result<wire::Plan> plan_monitor(const Blueprint& blueprint, const MonitorFiles& files,
                                std::vector<int>& fds, Boot& boot);

}  // namespace hutch::isolation::vm
