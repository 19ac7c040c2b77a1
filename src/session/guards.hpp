#pragma once

#include "isolation/machine.hpp"

/// From `filesystem.protect` and `filesystem.hide` to the mounts that enforce them.
namespace hutch::session {

/// Makes a placeholder at a host path, and keeps it while the sandbox runs.
using Lender = std::function<Result<>(const std::string& path, std::string_view content)>;

/// The guards for what is in `workspace` now, with each directory before what is in it. `lend` is
/// given for a workspace of the caller's own. There, a protected path that is missing cannot be
/// created either.
Result<std::vector<isolation::Guard>> plan_guards(const Policy& policy, const sys::Dir& workspace,
                                                  const Lender& lend);

/// Whether a protected or hidden path has appeared since the sandbox started.
bool has_unguarded_path(const Policy& policy, bool is_own_workspace, const isolation::Files& files);

}  // namespace hutch::session
