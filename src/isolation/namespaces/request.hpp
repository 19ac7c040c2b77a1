#pragma once

#include "base/wire/messages.hpp"
#include "isolation/namespaces/files.hpp"
#include "policy/tools.hpp"

namespace hutch::sandbox {

/// A policy, with what every command under it needs worked out once.
struct Rules {
  Policy stated;
  policy::Expanded expanded;
  Environment environment;

  static Result<std::shared_ptr<const Rules>> of(const Policy& policy, const std::string& home);
  [[nodiscard]] const Policy& policy() const { return expanded.policy; }
};

/// An error if the command makes no sense; otherwise what the policy refuses of it, if anything.
/// The policy's timeout does not bind a job.
Result<std::vector<Blocked>> check_command(const Command& command, const Rules& rules,
                                           bool is_job = false);

/// What to ask of init, but for the cgroup and the timeout.
Result<wire::Start> make_start(const Command& command, const Rules& rules, const Files& files);

}  // namespace hutch::sandbox
