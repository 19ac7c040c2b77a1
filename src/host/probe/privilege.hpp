#pragma once

#include "host/probe/attempts.hpp"

namespace hutch::probe {

/// As the ordinary user of a session with no image.
void gain_privilege(Attempts& tried, Arguments none);

/// As an image's root. It leaves its files, whose paths begin with the first argument, for verify
/// to look at from outside. The second says whose the kernel is: "host" or "guest".
void gain_privilege_as_root(Attempts& tried, Arguments arguments);

}  // namespace hutch::probe
