#pragma once

#include <list>
#include <map>

#include "session/audited.hpp"
#include "session/backlog.hpp"
#include "session/capture.hpp"
#include "session/protocol.hpp"

namespace hutch::session {

/// A sandbox's background jobs, as its keeper holds them.
class Jobs {
 public:
  static constexpr std::size_t kMaxRunning = 64;
  static constexpr std::size_t kMaxEnded = 64;
  static constexpr std::size_t kMaxUnsent = 16 << 20;

  /// How long a read of a job may wait.
  static std::chrono::milliseconds patience_of(const JobQuery& query) {
    return std::clamp<std::chrono::milliseconds>(query.patience, {}, std::chrono::days(365));
  }

  Jobs(Store& store, std::shared_ptr<isolation::Guest> guest, AuditedExecution::Denials denials)
      : store_(store), guest_(std::move(guest)), denials_(std::move(denials)) {}
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  ~Jobs();

  Result<std::uint64_t> adopt(const Adopt& request, std::span<sys::Fd> fds);
  [[nodiscard]] std::vector<JobState> list() const;
  Result<wire::Done> write(const WriteJob& request);
  Result<wire::Done> signal(const SignalJob& request);
  Result<wire::Done> resize(const ResizeJob& request);

  /// The names of the running jobs' executions.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Replies now or from a later `advance`.
  void read(const ReadJob& request, sys::Socket asker);

  /// Gives the earliest time at which `advance` is needed anyway.
  sys::Instant add_waits(std::vector<pollfd>& waits) const;

  /// `waits` are those that `add_waits` added.
  void advance(std::span<const pollfd> waits);

 private:
  struct Job {
    std::string label;
    std::uint64_t record;
    Tail out, err;
    std::unique_ptr<AuditedExecution> running;
    std::optional<RunResult> result;
    std::string note;
    std::int32_t pid = 0;
    std::optional<int> main_exit_code;
    Backlog backlog;
  };

  struct Reader {
    ReadJob request;
    sys::Socket asker;
    sys::Instant deadline;
  };

  static JobState state_of(std::uint64_t id, const Job& job);

  /// The time at which it is answered even if nothing has happened.
  [[nodiscard]] sys::Instant deadline_of(const Reader& reader) const;
  void forget_an_ended_job();
  std::uint64_t take_number();
  Result<Job*> find(std::uint64_t id);
  void step(Job& job, sys::Instant until);
  [[nodiscard]] Result<> check_room_for_input(std::size_t size) const;
  void trim_output();
  bool try_to_answer(const Reader& reader);

  Store& store_;
  std::shared_ptr<isolation::Guest> guest_;
  AuditedExecution::Denials denials_;
  std::map<std::uint64_t, Job> jobs_;
  std::uint64_t budget_ = 0;  ///< For all kept output, and again for all unread input.
  std::uint64_t last_id_ = 0;
  std::list<Reader> readers_;
};

}  // namespace hutch::session
