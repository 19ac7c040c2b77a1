#pragma once

#include <atomic>

#include "isolation/namespaces/streams.hpp"

namespace hutch::isolation::namespaces {

/// A command that init runs, in a cgroup of its own.
class Execution final : public isolation::Execution {
 public:
  Execution(std::shared_ptr<Guest> guest, std::shared_ptr<const Rules> rules)
      : guest_(std::move(guest)), rules_(std::move(rules)), findings_(rules_->policy()) {}
  ~Execution() override;

  Result<> start(const Command& command, std::optional<std::chrono::milliseconds> timeout);
  Result<> resume(std::string_view state, std::span<sys::Fd> fds);

  void add_waits(std::vector<pollfd>& waits) const override;
  [[nodiscard]] sys::Instant deadline() const override;
  Result<bool> step(sys::Instant until, const Receiver& receiver) override;
  Result<bool> catch_up(const Receiver& receiver) override;
  Ending finish() override;
  [[nodiscard]] Result<Handover> hand_over() const override;
  void release() override;
  Findings& findings() override { return findings_; }
  Input& input() override { return streams_; }
  [[nodiscard]] std::string name() const override { return leaf_ ? leaf_->name() : ""; }
  [[nodiscard]] sys::Instant started() const override { return started_; }
  [[nodiscard]] bool has_failed() const override { return report_.status != 0; }
  [[nodiscard]] bool lingers() const override { return running_; }
  [[nodiscard]] std::int32_t pid() const override { return pid_; }
  void ask_for_pid() const override { order({wire::Order::Kind::Report}); }
  [[nodiscard]] int main_exit_code() const override;
  void hold_output(bool held) override { streams_.hold_output(held); }
  void signal(int number) const override;
  void cancel() override;

 private:
  void set_deadline(sys::Instant when);
  void order(wire::Order order) const;
  cgroup::Counts take_counts();
  Result<bool> take_report(const Receiver& receiver);
  Result<> explain_failure(const Receiver& receiver);
  void decide_outcome(RunResult& result, const cgroup::Counts& counts);

  std::shared_ptr<Guest> guest_;
  std::shared_ptr<const Rules> rules_;
  Findings findings_;
  std::optional<cgroup::Leaf> leaf_;
  sys::Socket channel_;
  Streams streams_;
  std::string program_, cwd_, timeout_;
  sys::Instant started_;
  std::atomic<sys::Instant> backstop_ = sys::kNever;  ///< On a clock that stops during a pause.
  bool running_ = false;
  bool overdue_ = false;
  bool lost_sandbox_ = false;
  std::int32_t pid_ = 0;
  std::uint64_t reports_ = 0;
  wire::Report report_;
};

}  // namespace hutch::isolation::namespaces
