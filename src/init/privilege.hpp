#pragma once

#include "base/wire/plan.hpp"

namespace hutch::init {

/// Keeps its capabilities, which the kernel takes only from a process that stops being root here.
Result<> become_sandbox_user(const wire::Plan& plan);

/// Replaces the resource limits that the caller happened to have.
Result<> reset_limits();
Result<> reset_priorities();
Result<> reset_signals();

/// Leaves in the bounding set only the capabilities that installing packages needs.
Result<> narrow_bounding_set();

/// Follows `narrow_bounding_set`. Only with root inside do commands keep what that has left.
Result<> drop_privilege(const wire::Plan& plan);

/// What tells a SIGSYS of hutch's filter from one of a program's own filter.
inline constexpr int kTrapTag = 0x6874;

/// Gives the descriptor that denied calls are announced on. A process can be under only one such
/// listener, so if hutch already is, there is no descriptor, and denied calls raise SIGSYS.
Result<sys::Fd> install_filter(const wire::Plan& plan);

}  // namespace hutch::init
