#pragma once

#include "audit/event.hpp"
#include "base/sys/dir.hpp"
#include "hutch/policy.hpp"

/// Writing to a session's audit log under its policy.
namespace hutch::session {

/// Returns the record's number. The values of `more`, a call's own variables, are hidden.
Result<std::uint64_t> write_journal(const sys::Dir& session, const Policy& policy,
                                    const audit::Event& event, const Environment& more);

/// The record of a policy, without its variables' values. A new session's has no `differences`.
audit::PolicySet policy_event(Policy policy, audit::PolicySet::Reason reason,
                              std::vector<std::string> differences);

}  // namespace hutch::session
