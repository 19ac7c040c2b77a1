#include "session/audited.hpp"

#include <csignal>

#include "isolation/paths.hpp"

namespace hutch::session {
namespace {

bool has_hard_cap(const Limits& limits) {
  return limits.disk && limits.disk_enforcement == DiskEnforcement::Hard;
}

}  // namespace

AuditedExecution::AuditedExecution(Store& store, std::shared_ptr<isolation::Guest> guest,
                                   std::shared_ptr<const isolation::Rules> rules, Denials denials)
    : store_(store),
      guest_(std::move(guest)),
      rules_(std::move(rules)),
      denials_(std::move(denials)),
      watchdog_(store, rules_->policy().limits),
      tmp_was_full_(guest_->files().is_nearly_full("/tmp")),
      disk_was_full_(has_hard_cap(rules_->policy().limits) &&
                     guest_->files().is_nearly_full(isolation::kVarTmp)) {}

Result<> AuditedExecution::start(const Command& command,
                                 std::optional<std::chrono::milliseconds> timeout) {
  execution_ = TRY(guest_->execute(command, rules_, timeout));
  return {};
}

Result<> AuditedExecution::adopt(std::string_view handover, std::span<sys::Fd> fds) {
  execution_ = TRY(guest_->adopt(handover, fds, rules_));
  return {};
}

Result<bool> AuditedExecution::step(sys::Instant until, const isolation::Receiver& receiver) {
  if (TRY(execution_->step(std::min(until, watchdog_.deadline()), receiver))) return true;
  if (watchdog_.deadline() != sys::kNever && watchdog_.deadline() <= sys::Clock::now() &&
      watchdog_.finds_excess(false)) {
    killed_for_disk_ = true;
    execution_->cancel();
  }
  return false;
}

void AuditedExecution::look_around(sys::Instant since) {
  const Policy& policy = rules_->policy();
  isolation::Findings& findings = execution_->findings();
  // The kernel keeps no count of these. What was full already is blamed only for a failure.
  const auto filled = [&](const char* dir, bool& was_full) {
    const bool before = std::exchange(was_full, guest_->files().is_nearly_full(dir));
    return was_full && (!before || execution_->has_failed());
  };
  if (filled("/tmp", tmp_was_full_)) findings.add_limit("tmp");
  if (killed_for_disk_ || watchdog_.finds_excess(true) ||
      (has_hard_cap(policy.limits) && filled(isolation::kVarTmp, disk_was_full_))) {
    findings.add_limit("disk");
  }
  if (!policy.network.empty() &&
      (findings.used_proxy || policy.debugging || policy.audit.level == AuditLevel::Minimal)) {
    for (Blocked& denial : denials_(since)) findings.add(std::move(denial), sys::since(since));
  }
}

isolation::Execution::Ending AuditedExecution::finish(std::uint64_t record,
                                                      const Environment& secrets) {
  look_around(execution_->started());
  isolation::Execution::Ending ending = execution_->finish();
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

void record_failure(Store& store, std::uint64_t record) {
  (void)store.record(ended_event(record, {.exit_code = 125}));
}

void record_cancelled(Store& store, std::uint64_t record) {
  (void)store.record(
      ended_event(record, {.outcome = Outcome::Cancelled, .exit_code = 128 + SIGKILL}));
}

}  // namespace hutch::session
