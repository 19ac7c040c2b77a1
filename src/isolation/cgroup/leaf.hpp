#pragma once

#include <chrono>
#include <optional>
#include <span>

#include "isolation/cgroup/place.hpp"

namespace hutch::cgroup {

/// What the kernel has counted.
struct Counts {
  std::optional<std::chrono::microseconds> cpu;
  std::optional<std::uint64_t> peak_memory;
  std::uint64_t oom_kills = 0;
  std::uint64_t refused_forks = 0;
};

/// The cgroups that hold a sandbox's limits.
struct Work {
  std::vector<Address> addresses;
  bool unified = false;
  uid_t uid = 0;  ///< Init's, on the host.
};

/// The cgroup of one command, beneath its sandbox's. It is removed when this object goes.
class Leaf {
 public:
  /// For one that exists. `work` has to outlive it.
  Leaf(const Work& work, std::string name) : work_(&work), name_(std::move(name)) {}
  Leaf(Leaf&& other) noexcept;
  Leaf& operator=(Leaf&&) = delete;
  ~Leaf();

  static Result<Leaf> create(const Work& work);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// What init needs, in the order of `wire::Start::Slot` from `kMembers` on.
  [[nodiscard]] Result<std::vector<sys::Fd>> open_for_init();

  /// Does the work of `open_for_init` and `open_counters` now, for a command that is about to come.
  void open_early();

  /// Opens the files that `take_counts` reads, which saves time when it is called.
  Result<> open_counters();
  void close_counters() { counters_.reset(); }
  [[nodiscard]] bool has_counters() const { return counters_.has_value(); }

  /// What has happened since the last call. The peak is since it was made.
  Counts take_counts();

  /// The most processes and threads that it has had at once, or 0 if the kernel does not say.
  [[nodiscard]] std::uint32_t peak_processes() const;

  /// Has it rely on a copy of the same `work`.
  void rebase(const Work& work) { work_ = &work; }

  /// Leaves the cgroup in place.
  void release() { name_.clear(); }

 private:
  struct Counters {
    sys::Fd cpu, peak, memory_events;
    std::vector<sys::Fd> pids_events;
  };

  [[nodiscard]] std::string path_in(const Address& address) const;

  const Work* work_;
  std::string name_;
  bool opens_as_user_ = false;
  std::vector<sys::Fd> for_init_;
  std::optional<Counters> counters_;
  Counts taken_;
};

/// Removes the empty leaves of processes that have gone, but for those that were handed over.
void sweep_leaves(const Work& work, std::span<const std::string> handed_over);

}  // namespace hutch::cgroup
