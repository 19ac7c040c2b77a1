#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hutch/error.hpp"

namespace hutch::host {

/// One change to the host.
struct Step {
  std::string description;  ///< In full, with the content of any file.
  std::function<Result<>()> apply;
};

/// The step that writes a configuration file, and then runs the tool that loads it.
Step write_and_run(const std::string& why, const std::string& path, const std::string& content,
                   const std::vector<std::string>& tool);

}  // namespace hutch::host
