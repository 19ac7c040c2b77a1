#pragma once

#include "hutch/host.hpp"

namespace hutch::host {

/// Runs each row of the threat table under `policy`, as root inside if that has an image. It sets a
/// canary in this process's environment, so it is for a program that has no other threads.
Result<std::vector<Check>> verify(const Host& host, const Policy& policy);

}  // namespace hutch::host
