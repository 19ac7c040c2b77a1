#pragma once

#include "hutch/policy.hpp"

namespace hutch::policy {

/// `policy`, less whatever `ceiling` does not allow. The variables and the system's root have no
/// order, so they become the ceiling's. The image stays, since a session's files lie on it.
Result<Policy> held_to(const Policy& ceiling, const Policy& policy);

}  // namespace hutch::policy
