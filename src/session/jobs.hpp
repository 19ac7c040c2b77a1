#pragma once

#include <list>
#include <map>

#include "isolation/namespaces/capture.hpp"
#include "session/protocol.hpp"
#include "session/watched.hpp"

namespace hutch::session {

/// A sandbox's background jobs, as its keeper holds them.
class Jobs {
 public:
  static constexpr std::size_t kMaxRunning = 64;
  static constexpr std::size_t kMaxEnded = 64;
  static constexpr std::size_t kMaxUnsent = 16 << 20;

  Jobs(Store& store, std::shared_ptr<sandbox::Access> access, Watched::Denials denials)
      : store_(store), access_(std::move(access)), denials_(std::move(denials)) {}
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  ~Jobs();

  Result<std::uint64_t> adopt(const Adopt& request, std::span<sys::Fd> fds);
  [[nodiscard]] std::vector<JobState> list() const;
  Result<wire::Done> write(const WriteJob& request);
  Result<wire::Done> signal(const SignalJob& request);
  Result<wire::Done> resize(const ResizeJob& request);

  /// The names of the running jobs' cgroups.
  [[nodiscard]] std::vector<std::string> cgroups() const;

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
    sandbox::Tail out, err;
    std::unique_ptr<Watched> running;
    std::optional<RunResult> result;
  };

  struct Reader {
    ReadJob request;
    sys::Socket asker;
    sys::Instant deadline;
  };

  Result<Job*> find(std::uint64_t id);
  void step(Job& job, sys::Instant until);
  bool try_to_answer(const Reader& reader);

  Store& store_;
  std::shared_ptr<sandbox::Access> access_;
  Watched::Denials denials_;
  std::map<std::uint64_t, Job> jobs_;
  std::uint64_t last_id_ = 0;
  std::list<Reader> readers_;
};

}  // namespace hutch::session
