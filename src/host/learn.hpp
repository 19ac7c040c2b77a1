#pragma once

#include "hutch/session.hpp"

namespace hutch::host {

/// The policy for a job to be learnt under: `policy`, watched closely, with any program allowed.
Policy policy_for_learning(Policy policy);

/// Runs a trusted job, and gives the smallest policy that lets it pass, as TOML. `base` is the
/// policy that `session` was made from.
Result<std::pair<RunResult, std::string>> learn(Session& session, const Policy& base,
                                                const Command& command);

}  // namespace hutch::host
