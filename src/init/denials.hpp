#pragma once

#include "init/command.hpp"
#include "init/openat2.hpp"

namespace hutch::init {

/// What a refused call returns (0 or an errno), or the call that its thread is to make instead.
using Answer = std::variant<int, PlainOpen>;

/// Takes one call that the filter has refused, which will never run. Init records its name and
/// kills the process, or, for the few that ordinary programs make, answers in the kernel's place.
Answer answer_denial(const Thread& thread, const seccomp_data& call, Commands& commands,
                     const Trusted& trusted, bool kills);

/// Whether the call's number means what it does to init.
bool is_native(const seccomp_data& call);

}  // namespace hutch::init
