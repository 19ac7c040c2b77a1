#pragma once

#include <span>

#include "base/wire/plan.hpp"
#include "isolation/cgroup/place.hpp"
#include "isolation/machine.hpp"

namespace hutch::isolation::namespaces {

/// The plan, with the descriptors that it refers to added to `fds`. `work` is the cgroups
/// that will hold the limits.
Result<wire::Plan> compile(const Blueprint& blueprint, std::span<const cgroup::Node> work,
                           bool unified, std::vector<int>& fds);

}  // namespace hutch::isolation::namespaces
