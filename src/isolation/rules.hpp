#pragma once

#include <memory>

#include "hutch/command.hpp"
#include "policy/tools.hpp"

namespace hutch::isolation {

/// A policy, with what every command under it needs worked out once.
struct Rules {
  Policy stated;
  policy::Expanded expanded;
  Environment environment;
  std::string start_directory;  ///< /workspace, or the other path at which it appears.

  /// `workspace` is the caller's own directory, if the session works in one.
  static Result<std::shared_ptr<const Rules>> of(const Policy& policy, const std::string& home,
                                                 const std::string& workspace = {});
  [[nodiscard]] const Policy& policy() const { return expanded.policy; }
};

/// An error if the command makes no sense; otherwise what the policy refuses of it, if anything.
/// The policy's timeout does not bind a job.
Result<std::vector<Blocked>> check_command(const Command& command, const Rules& rules,
                                           bool is_job = false);

}  // namespace hutch::isolation
