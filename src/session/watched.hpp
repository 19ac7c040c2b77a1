#pragma once

#include "isolation/namespaces/execution.hpp"
#include "session/watchdog.hpp"

namespace hutch::session {

/// An execution with the session's part added: the disk limits, the proxy's denials and the audit
/// log. Commands, jobs and the interpreter are all made of one.
class Watched {
 public:
  using Denials = std::function<std::vector<Blocked>(sys::Instant since)>;

  Watched(Store& store, const std::shared_ptr<sandbox::Access>& access,
          std::shared_ptr<const sandbox::Rules> rules, Denials denials);

  sandbox::Execution& execution() { return execution_; }
  [[nodiscard]] const sandbox::Execution& execution() const { return execution_; }
  [[nodiscard]] sys::Instant deadline() const {
    return std::min(execution_.deadline(), watchdog_.deadline());
  }

  /// Whether `rules` would give a new process the same bounds that this one was started with.
  [[nodiscard]] bool is_bound_by(const sandbox::Rules& rules) const;

  /// Says whether the command has ended.
  Result<bool> step(sys::Instant until, const sandbox::Streams::Receiver& receiver);

  /// Adds what the limits and the proxy have stopped since `since` to the findings.
  void look_around(sys::Instant since);

  /// `record` is the number of the command's start in the audit log.
  sandbox::Execution::Ending finish(std::uint64_t record, const Environment& secrets = {});

 private:
  Store& store_;
  sandbox::Access& access_;
  std::shared_ptr<const sandbox::Rules> rules_;
  Denials denials_;
  Watchdog watchdog_;
  bool tmp_was_full_;
  bool disk_was_full_;
  bool killed_for_disk_ = false;
  sandbox::Execution execution_;
};

audit::CommandEnded ended_event(std::uint64_t record, const RunResult& result,
                                std::vector<audit::Activity> activity = {});

}  // namespace hutch::session
