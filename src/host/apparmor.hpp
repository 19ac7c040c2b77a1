#pragma once

#include "host/step.hpp"

namespace hutch::host {

/// The steps that leave exactly one AppArmor profile attached to the hutch-init at `init`, a path
/// with no symlink in it. If two profiles name a program, the kernel attaches neither.
Result<std::vector<Step>> plan_apparmor(const std::string& init);

}  // namespace hutch::host
