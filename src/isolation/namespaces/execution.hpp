#pragma once

#include <atomic>

#include "base/sys/clock.hpp"
#include "isolation/namespaces/findings.hpp"
#include "isolation/namespaces/request.hpp"
#include "isolation/namespaces/streams.hpp"

namespace hutch::sandbox {

/// What another process needs to go on with an execution, besides its descriptors.
struct Handover {
  std::string cgroup;
  std::chrono::nanoseconds started{0};
  std::chrono::nanoseconds backstop{0};
  std::string timeout;
  std::string unsent;
  bool closing_input = false;
  bool terminal = false;
  std::vector<std::uint8_t> open_ends;
  WIRE_FIELDS(cgroup, started, backstop, timeout, unsent, closing_input, terminal, open_ends)
};

/// The host's side of one command. It never blocks but in `step`, so one thread can drive many.
class Execution {
 public:
  struct Ending {
    RunResult result;  ///< With no output.
    std::vector<audit::Activity> activity;
    bool lingers = false;  ///< What it left running is kept, and will end again.
  };

  Execution(std::shared_ptr<Access> access, std::shared_ptr<const Rules> rules)
      : access_(std::move(access)), rules_(std::move(rules)), findings_(rules_->policy()) {}
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  Result<> start(const Command& command, std::optional<std::chrono::milliseconds> timeout);
  Result<> resume(const Handover& handover, std::span<sys::Fd> fds);

  /// Its descriptors are added to `fds`. Call `release` once they have been taken.
  Handover hand_over(std::vector<int>& fds) const;
  void release();

  static constexpr std::size_t kWaits = 5;
  void add_waits(std::vector<pollfd>& waits) const;
  [[nodiscard]] sys::Instant deadline() const { return backstop_; }

  /// Waits until something happens or `until`. Says whether the command has ended.
  Result<bool> step(sys::Instant until, const Streams::Receiver& receiver);

  /// For when `step` has said so.
  Ending finish();

  /// Brings `findings` up to date while it runs. Says whether the command has ended.
  Result<bool> catch_up(const Streams::Receiver& receiver);

  Findings& findings() { return findings_; }
  Streams& streams() { return streams_; }
  [[nodiscard]] std::string cgroup() const { return leaf_ ? leaf_->name() : ""; }
  [[nodiscard]] sys::Instant started() const { return started_; }
  [[nodiscard]] bool has_failed() const { return report_.status != 0; }
  [[nodiscard]] bool lingers() const { return running_; }

  /// These two are thread-safe.
  void signal(int number) const;
  void cancel();

 private:
  void order(wire::Order order) const;
  Result<bool> take_report(const Streams::Receiver& receiver);
  Result<> explain_failure(const Streams::Receiver& receiver);
  void decide_outcome(RunResult& result, const cgroup::Counts& counts);

  std::shared_ptr<Access> access_;
  std::shared_ptr<const Rules> rules_;
  Findings findings_;
  std::optional<cgroup::Leaf> leaf_;
  sys::Socket channel_;
  Streams streams_;
  std::string program_, cwd_, timeout_;
  sys::Instant started_;
  std::atomic<sys::Instant> backstop_ = sys::kNever;
  pid_t maker_ = getpid();
  bool running_ = false;
  bool overdue_ = false;
  std::uint64_t reports_ = 0;
  wire::Report report_;
};

}  // namespace hutch::sandbox
