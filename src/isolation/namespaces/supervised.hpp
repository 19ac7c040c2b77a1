#pragma once

#include <atomic>

#include "isolation/namespaces/streams.hpp"

namespace hutch::isolation::namespaces {

/// A command that an init runs, and that the host follows through its streams and init's reports.
class Supervised : public isolation::Execution {
 public:
  Result<> resume(std::string_view state, std::span<sys::Fd> fds);

  void add_waits(std::vector<pollfd>& waits) const override;
  [[nodiscard]] sys::Instant deadline() const override;
  Result<bool> step(sys::Instant until, const Receiver& receiver) override;
  Result<bool> catch_up(const Receiver& receiver) override;
  Ending finish() override;
  [[nodiscard]] Result<Handover> hand_over() const override;
  void release() override { running_ = false; }
  Findings& findings() override { return findings_; }
  Input& input() override { return streams_; }
  [[nodiscard]] sys::Instant started() const override { return started_; }
  [[nodiscard]] bool has_failed() const override { return report_.status != 0; }
  [[nodiscard]] bool lingers() const override { return running_; }
  [[nodiscard]] std::int32_t pid() const override { return pid_; }
  void ask_for_pid() const override { order({wire::Order::Kind::Report}); }
  [[nodiscard]] int main_exit_code() const override;
  void hold_output(bool held) override { streams_.hold_output(held); }
  void signal(int number) const override;
  void cancel() override;

 protected:
  /// Init enforces timeouts, but the host does not rely on it: this much later it ends the sandbox.
  static constexpr std::chrono::seconds kGrace{10};

  /// `guest` is the sandbox on the host, which is ended if the command cannot be.
  Supervised(std::shared_ptr<Guest> guest, std::shared_ptr<const Rules> rules)
      : guest_(std::move(guest)), rules_(std::move(rules)), findings_(rules_->policy()) {}

  /// Takes one message from the channel. Says whether the command has ended.
  virtual Result<bool> take_message(const Receiver& receiver) = 0;

  /// What the kernel has counted since the last call.
  virtual cgroup::Counts read_counts() = 0;

  /// The part of a handover that only the derived class knows.
  [[nodiscard]] virtual std::string own_state() const = 0;
  virtual Result<> take_own_state(const std::string& state) = 0;

  /// Notes what is about to be asked of init. `follow` then takes the request's channel.
  void prepare(wire::Start& start, std::optional<std::chrono::milliseconds> timeout);
  void follow(sys::Socket channel, std::optional<std::chrono::milliseconds> timeout);

  /// Says whether the command has ended. No report means that the sandbox has gone.
  Result<bool> take_report(std::optional<wire::Report> report, const Receiver& receiver);

  void order(wire::Order order) const;
  void set_deadline(sys::Instant when);

  /// Kills the command and waits for its end. A derived class's destructor calls it.
  void abandon();

  std::shared_ptr<Guest> guest_;
  std::shared_ptr<const Rules> rules_;
  Findings findings_;
  sys::Socket channel_;
  Streams streams_;
  bool running_ = false;
  wire::Report report_;
  std::uint64_t reports_ = 0;

 private:
  cgroup::Counts take_counts();
  Result<> explain_failure(const Receiver& receiver);
  void decide_outcome(RunResult& result, const cgroup::Counts& counts);

  std::string program_, cwd_, timeout_;
  sys::Instant started_;
  std::atomic<sys::Instant> backstop_ = sys::kNever;  ///< On a clock that stops during a pause.
  bool overdue_ = false;
  bool lost_sandbox_ = false;
  std::int32_t pid_ = 0;
};

}  // namespace hutch::isolation::namespaces
