#include "session/journal.hpp"

#include "audit/log.hpp"
#include "base/sys/text.hpp"

namespace hutch::session {

Result<std::uint64_t> write_journal(const sys::Dir& session, const Policy& policy,
                                    const audit::Event& event, const Environment& more) {
  std::vector<std::string> secrets;
  for (const auto& [name, value] : more) {
    secrets.push_back(value);
    // A host's name is logged in lower case.
    if (std::string lower = sys::lower(value); lower != value) secrets.push_back(std::move(lower));
  }
  return audit::append(session, policy.limits.audit, event, secrets);
}

audit::PolicySet policy_event(Policy policy, audit::PolicySet::Reason reason,
                              std::vector<std::string> differences) {
  for (auto& variable : policy.environment) variable.second.clear();
  return {reason, policy.to_toml(), std::move(differences)};
}

}  // namespace hutch::session
