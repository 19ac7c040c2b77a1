#pragma once

#include "isolation/cgroup/leaf.hpp"

namespace hutch::cgroup {

/// What all of a sandbox's commands use.
struct Totals {
  std::uint64_t memory = 0;          ///< Without the file cache that the kernel would drop first.
  std::chrono::microseconds cpu{0};  ///< It includes commands that have ended.
  std::uint64_t processes = 0;
};

Result<Totals> read_totals(const Work& work);

}  // namespace hutch::cgroup
