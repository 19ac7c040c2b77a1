#pragma once

#include "base/sys/error.hpp"

namespace hutch::egress {

/// Leaves this process the network, the resolver's files to read, and nothing else. It has to have
/// one thread.
Result<> confine();

}  // namespace hutch::egress
