#pragma once

#include "front/args/parser.hpp"

namespace hutch::args {

/// The flags that choose a policy.
struct PolicyOptions {
  std::optional<std::string> file, profile, image, timeout, memory, pids, cpus, disk;

  void add_to(Parser& parser);

  /// The file or profile, or `base` if neither was given, with the other flags on top.
  [[nodiscard]] Result<Policy> policy(const Policy& base = {}) const;
};

}  // namespace hutch::args
