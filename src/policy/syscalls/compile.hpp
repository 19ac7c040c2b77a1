#pragma once

#include <linux/filter.h>

#include <set>
#include <string>
#include <vector>

#include "base/wire/plan.hpp"
#include "policy/syscalls/table.hpp"

namespace hutch::syscalls {

struct Options {
  Arch arch = kNativeArch;
  bool deny_unknown = false;    ///< A number past the table is denied, not given ENOSYS.
  std::set<std::string> added;  ///< Only those that `can_be_added` count.
  wire::Watch watch = wire::Watch::Nothing;
  wire::Marks marks;
  bool debugging = false;
  bool root_inside = false;
  bool pretends_users = false;
  bool kvm = false;  ///< KVM's requests get through, for a monitor.
};

/// The seccomp program. A denied call gives `SECCOMP_RET_USER_NOTIF`: it never runs, and init
/// learns its name before it kills the process or fails the call.
std::vector<sock_filter> compile(const Options& options);

}  // namespace hutch::syscalls
