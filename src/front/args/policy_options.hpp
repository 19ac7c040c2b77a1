#pragma once

#include "front/args/parser.hpp"

namespace hutch::args {

/// The flags that choose a policy.
struct PolicyOptions {
  std::optional<std::string> file, profile, image, isolation, timeout, memory, pids, cpus, disk;

  void add_to(Parser& parser);

  using Loader =
      std::function<Result<Policy>(const std::filesystem::path&, std::optional<Profile>)>;

  /// The file or profile, or `base` if neither was given, with the other flags on top.
  [[nodiscard]] Result<Policy> policy(const Policy& base = {},
                                      const Loader& load = Policy::load) const;
};

}  // namespace hutch::args
