#pragma once

#include "wire/plan.hpp"

namespace hutch::init {

/// Keeps its capabilities, since no user is root in this namespace.
Result<> become_sandbox_user(const wire::Plan& plan);

/// Replaces the resource limits that the caller happened to have.
Result<> reset_limits();
Result<> reset_priorities();
Result<> reset_signals();

Result<> drop_privilege();

/// Gives the descriptor that denied calls are announced on.
Result<sys::Fd> install_filter(const wire::Plan& plan);

}  // namespace hutch::init
