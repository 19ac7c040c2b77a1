#pragma once

#include "isolation/namespaces/supervised.hpp"
#include "isolation/vm/guest.hpp"

namespace hutch::isolation::vm {

/// A command in a guest. Its streams are pipes to the relay, and its reports come from the agent.
class Execution final : public namespaces::Supervised {
 public:
  Execution(std::shared_ptr<Guest> guest, std::shared_ptr<const Rules> rules)
      : Supervised(guest->link().box(), std::move(rules)), machine_(std::move(guest)) {}
  ~Execution() override { abandon(); }

  Result<> start(const Command& command, std::optional<std::chrono::milliseconds> timeout);

  void add_waits(std::vector<pollfd>& waits) const override;
  Result<bool> step(sys::Instant until, const Receiver& receiver) override;
  Ending finish() override;
  [[nodiscard]] std::string name() const override { return state_.name; }
  void ask_for_pid() const override;
  void hold_output(bool held) override;
  void cancel() override;

 private:
  struct State {
    std::string name;
    std::optional<Progress> ending;  ///< A report that is waiting for the output before it.
    bool may_linger = false;
    WIRE_FIELDS(name, ending, may_linger)
  };

  Result<bool> take_message(const Receiver& receiver) override;
  cgroup::Counts read_counts() override { return std::exchange(counts_, {}); }
  [[nodiscard]] std::string own_state() const override { return wire::encode(state_); }
  Result<> take_own_state(const std::string& state) override;

  void pass_on_resizes();
  [[nodiscard]] bool is_expected(const Progress& progress) const;
  Result<bool> take_progress(Progress progress, const Receiver& receiver);
  Result<bool> end_once_output_is_in(const Receiver& receiver);

  /// Ends the command, because its machine has gone. `cause` is empty if the host stopped that.
  Result<bool> lose(const std::string& cause, const Receiver& receiver);

  std::shared_ptr<Guest> machine_;
  State state_;
  cgroup::Counts counts_;
  std::uint32_t peak_processes_ = 0;
  mutable std::atomic<std::uint64_t> questions_ = 0;
  std::atomic<bool> was_cancelled_ = false;
  bool is_held_ = false;
};

}  // namespace hutch::isolation::vm
