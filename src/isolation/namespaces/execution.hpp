#pragma once

#include "isolation/namespaces/supervised.hpp"

namespace hutch::isolation::namespaces {

/// A command on the host's kernel, in a cgroup of its own.
class Execution final : public Supervised {
 public:
  Execution(std::shared_ptr<Guest> guest, std::shared_ptr<const Rules> rules)
      : Supervised(std::move(guest), std::move(rules)) {}
  ~Execution() override { abandon(); }

  Result<> start(const Command& command, std::optional<std::chrono::milliseconds> timeout);

  Ending finish() override;
  void release() override;
  [[nodiscard]] std::string name() const override { return leaf_ ? leaf_->name() : ""; }

 private:
  Result<bool> take_message(const Receiver& receiver) override;
  cgroup::Counts read_counts() override;
  [[nodiscard]] std::string own_state() const override { return name(); }
  Result<> take_own_state(const std::string& state) override;

  std::optional<cgroup::Leaf> leaf_;
  std::optional<std::uint64_t> peak_memory_;
};

/// Asks the init of `guest` to run `start` in `leaf`, with these three streams. Gives the channel.
Result<sys::Socket> request_start(const Guest& guest, cgroup::Leaf& leaf, wire::Start start,
                                  std::array<int, 3> streams);

/// Whether the cgroup of a command that ended like this can serve for another.
bool leaves_cgroup_reusable(const wire::Report& report, std::optional<std::uint64_t> peak_memory);

}  // namespace hutch::isolation::namespaces
