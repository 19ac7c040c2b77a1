#pragma once

#include "isolation/guest.hpp"
#include "session/watchdog.hpp"

namespace hutch::session {

/// An execution with the session's part added: the disk limits, the proxy's denials and the audit
/// log. Commands, jobs and the interpreter are all made of one.
class AuditedExecution {
 public:
  using Denials = std::function<std::vector<Blocked>(sys::Instant since)>;

  AuditedExecution(Store& store, std::shared_ptr<isolation::Guest> guest,
                   std::shared_ptr<const isolation::Rules> rules, Denials denials);

  /// One of these two comes first.
  Result<> start(const Command& command, std::optional<std::chrono::milliseconds> timeout);
  Result<> adopt(std::string_view handover, std::span<sys::Fd> fds);

  isolation::Execution& execution() { return *execution_; }
  [[nodiscard]] const isolation::Execution& execution() const { return *execution_; }
  [[nodiscard]] bool is_inherited() const { return execution_.get_deleter().is_inherited(); }
  [[nodiscard]] sys::Instant deadline() const {
    return std::min(execution_->deadline(), watchdog_.deadline());
  }

  /// Says whether the command has ended.
  Result<bool> step(sys::Instant until, const isolation::Receiver& receiver);

  /// Adds what the limits and the proxy have stopped since `since` to the findings.
  void look_around(sys::Instant since);

  /// `record` is the number of the command's start in the audit log.
  isolation::Execution::Ending finish(std::uint64_t record, const Environment& secrets = {});

 private:
  Store& store_;
  std::shared_ptr<isolation::Guest> guest_;
  std::shared_ptr<const isolation::Rules> rules_;
  Denials denials_;
  Watchdog watchdog_;
  bool tmp_was_full_;
  bool disk_was_full_;
  bool killed_for_disk_ = false;
  sys::Local<isolation::Execution> execution_;
};

audit::CommandEnded ended_event(std::uint64_t record, const RunResult& result,
                                std::vector<audit::Activity> activity = {});

/// Logs the end of a command that hutch could not start, or lost track of.
void record_failure(Store& store, std::uint64_t record);

/// Logs the end of a command whose client died, or whose sandbox stopped before it could start.
void record_cancelled(Store& store, std::uint64_t record);

}  // namespace hutch::session
