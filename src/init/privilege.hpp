#pragma once

#include "base/wire/plan.hpp"

namespace hutch::init {

/// Keeps its capabilities, since no user is root in this namespace.
Result<> become_sandbox_user(const wire::Plan& plan);

/// Replaces the resource limits that the caller happened to have.
Result<> reset_limits();
Result<> reset_priorities();
Result<> reset_signals();

Result<> drop_privilege();

/// What tells a SIGSYS of hutch's filter from one of a program's own filter.
inline constexpr int kTrapTag = 0x6874;

/// Gives the descriptor that denied calls are announced on. A process can be under only one such
/// listener, so if hutch already is, there is no descriptor, and denied calls raise SIGSYS.
Result<sys::Fd> install_filter(const wire::Plan& plan);

}  // namespace hutch::init
