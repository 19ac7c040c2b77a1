#pragma once

#include "base/wire/plan.hpp"

namespace hutch::init {

Result<> unshare_namespaces();

/// Returns only in the child, which the host adopts. The parent tells the host of it, and exits.
Result<> become_pid_one(const sys::Socket& control);

}  // namespace hutch::init
