#pragma once

#include <string_view>

#include "base/sys/error.hpp"

/// Under cgroup v1, systemd uses a controller for a unit only while that unit or one beside it
/// needs the controller. Whenever that changes, it moves all of the unit's processes in that
/// hierarchy, which takes commands out of their limits. A unit with accounting on always needs the
/// controller.
namespace hutch::cgroup {

/// The file by which `hutch setup` turns accounting on for every unit.
inline constexpr const char* kAccountingFile = "/etc/systemd/system.conf.d/60-hutch.conf";

bool is_run_by_systemd();

/// Makes sure that accounting is on for this process's unit, if it has one. Root turns it on until
/// the next boot, and anyone else is refused. `memberships` is the text of /proc/self/cgroup.
/// Gives true if systemd may have moved this process as a result.
Result<bool> require_accounting(std::string_view memberships);

}  // namespace hutch::cgroup
