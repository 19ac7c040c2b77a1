#pragma once

#include "init/command.hpp"
#include "init/trusted.hpp"

namespace hutch::init {

/// Takes one call that the filter has refused, which will never run. Init records its name and
/// kills the process, or, for the few that ordinary programs make, answers in the kernel's place.
void answer_denial(const sys::Fd& listener, Commands& commands, const Trusted& trusted);

}  // namespace hutch::init
