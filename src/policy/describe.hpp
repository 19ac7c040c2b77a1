#pragma once

#include "policy/tools.hpp"

namespace hutch::policy {

/// What a policy permits, in plain words, with the bundle that brought each part.
std::string describe(const Expanded& expanded);

}  // namespace hutch::policy
