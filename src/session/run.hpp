#pragma once

#include "session/capture.hpp"
#include "session/changes.hpp"
#include "session/link.hpp"
#include "session/named_shell.hpp"

namespace hutch::session {

/// One command of a session, from the policy's checks to its result. A `Process` is one of these.
class Run {
 public:
  enum class Kind : std::uint8_t { Foreground, Background };

  /// A command that the policy refuses has its result at once, and needs no sandbox.
  static Result<std::unique_ptr<Run>> start(std::shared_ptr<Store> store, const Connector& connect,
                                            Command command, Kind kind);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  Result<std::optional<RunResult>> poll(sys::Instant until);
  Result<std::uint64_t> make_job();

  /// Null if it was refused.
  [[nodiscard]] isolation::Execution* execution() {
    return running_ ? &running_->execution() : nullptr;
  }

 private:
  Run(std::shared_ptr<Store> store, Command command)
      : store_(std::move(store)), command_(std::move(command)) {}
  Result<> launch(const std::shared_ptr<Link>& link, Kind kind);
  Result<> choose_shell(const Policy& policy, Kind kind);
  Result<std::vector<Blocked>> refusals(const Connector& connect, Kind kind) const;

  /// `saved` says how saving the shell's state went.
  void add_hints(RunResult& result, const Result<>& saved) const;
  void receive(Stream stream, std::string_view bytes);
  Result<RunResult> finish();
  [[nodiscard]] std::string label() const;

  std::shared_ptr<Store> store_;
  Command command_;
  std::shared_ptr<const isolation::Rules> rules_;
  std::optional<NamedShell> shell_;
  std::uint64_t record_ = 0;
  std::optional<RunResult> refusal_;
  std::shared_ptr<Link> link_;
  std::vector<Capture> captures_;
  std::optional<Baseline> before_;
  std::optional<AuditedExecution> running_;
  CommandTable::Entry entry_;
  bool ended_ = false;
};

/// Asks the keeper what the proxy has refused.
AuditedExecution::Denials denials_through(Link& link);

}  // namespace hutch::session
