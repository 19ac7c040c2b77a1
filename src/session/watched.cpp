#include "session/watched.hpp"

#include <csignal>

namespace hutch::session {
namespace {

bool has_hard_cap(const Limits& limits) {
  return limits.disk && limits.disk_enforcement == DiskEnforcement::Hard;
}

}  // namespace

Watched::Watched(Store& store, const std::shared_ptr<sandbox::Access>& access,
                 std::shared_ptr<const sandbox::Rules> rules, Denials denials)
    : store_(store),
      access_(*access),
      rules_(std::move(rules)),
      denials_(std::move(denials)),
      watchdog_(store, rules_->policy().limits),
      tmp_was_full_(disk::is_nearly_full(access_.tmp())),
      disk_was_full_(has_hard_cap(rules_->policy().limits) &&
                     disk::is_nearly_full(access_.var_tmp())),
      execution_(access, rules_) {}

bool Watched::is_bound_by(const sandbox::Rules& rules) const {
  const auto bounds = [](const Policy& policy) {
    return std::tie(policy.commands, policy.limits.file_size, policy.limits.output);
  };
  return bounds(rules_->policy()) == bounds(rules.policy());
}

Result<bool> Watched::step(sys::Instant until, const sandbox::Streams::Receiver& receiver) {
  if (TRY(execution_.step(std::min(until, watchdog_.deadline()), receiver))) return true;
  if (watchdog_.deadline() != sys::kNever && watchdog_.deadline() <= sys::Clock::now() &&
      watchdog_.finds_excess()) {
    killed_for_disk_ = true;
    execution_.cancel();
  }
  return false;
}

void Watched::look_around(sys::Instant since) {
  const Policy& policy = rules_->policy();
  sandbox::Findings& findings = execution_.findings();
  // The kernel keeps no count of these. What was full already is blamed only for a failure.
  const auto filled = [&](const sys::Fd& dir, bool& was_full) {
    const bool before = std::exchange(was_full, disk::is_nearly_full(dir));
    return was_full && (!before || execution_.has_failed());
  };
  if (filled(access_.tmp(), tmp_was_full_)) findings.add_limit("tmp");
  if (killed_for_disk_ || watchdog_.finds_excess() ||
      (has_hard_cap(policy.limits) && filled(access_.var_tmp(), disk_was_full_))) {
    findings.add_limit("disk");
  }
  if (!policy.network.empty() &&
      (findings.used_proxy || policy.audit.level == AuditLevel::Minimal)) {
    for (Blocked& denial : denials_(since)) findings.add(std::move(denial), sys::since(since));
  }
}

sandbox::Execution::Ending Watched::finish(std::uint64_t record, const Environment& secrets) {
  look_around(execution_.started());
  sandbox::Execution::Ending ending = execution_.finish();
  if (killed_for_disk_ && ending.result.outcome == Outcome::Cancelled)
    ending.result.outcome = Outcome::Signaled;
  // It has run, so its result is given even if the log cannot take it.
  (void)store_.record(ended_event(record, ending.result, std::move(ending.activity)), secrets);
  return ending;
}

audit::CommandEnded ended_event(std::uint64_t record, const RunResult& result,
                                std::vector<audit::Activity> activity) {
  return {record,       result.outcome,   result.exit_code, result.signal,      result.duration,
          result.usage, result.leftovers, result.blocked,   std::move(activity)};
}

}  // namespace hutch::session
