#pragma once

#include <optional>
#include <span>

#include "isolation/cgroup/place.hpp"

namespace hutch::cgroup {

/// What is unset is left as it is.
struct Bounds {
  std::optional<std::uint64_t> memory;  ///< With no swap on top.
  std::optional<std::uint32_t> pids;
  std::optional<double> cpus;
};

Result<> apply(const Bounds& bounds, std::span<const Node> nodes, bool unified);

}  // namespace hutch::cgroup
