#pragma once

#include <sys/types.h>

#include "hutch/policy.hpp"

namespace hutch::isolation::namespaces {

/// Keeps a helper off the calling thread's core, so that the two work side by side. A scheduler
/// tends to leave a parent and child that take turns on one core.
void send_to_other_cores(pid_t helper);

/// Gives init the cores that commands are to have.
Result<> assign_cores(pid_t init, const Policy& policy);

}  // namespace hutch::isolation::namespaces
