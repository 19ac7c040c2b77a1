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

/// The cgroup of one command, beneath its sandbox's. It is removed when this object goes.
class Leaf {
 public:
  Leaf(Leaf&& other) noexcept;
  Leaf& operator=(Leaf&&) = delete;
  ~Leaf();

  /// `work` has to outlive it. `uid` is init's on the host.
  static Result<Leaf> create(std::span<const Node> work, bool unified, uid_t uid);

  /// One that another process made, and has let go of.
  static Result<Leaf> open(std::span<const Node> work, bool unified, const std::string& name);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// What init needs, in the order of `wire::Start::Slot` from `kMembers` on.
  [[nodiscard]] std::vector<int> descriptors() const;

  /// What has happened since the last call. The peak is since it was made.
  Counts take_counts();

  /// The most processes and threads that it has had at once, or 0 if the kernel does not say.
  [[nodiscard]] std::uint32_t peak_processes() const;

  [[nodiscard]] bool is_parked() const { return !members_; }

  /// Closes its files until they are next needed, so that many commands take few descriptors.
  void park();

  /// Has it rely on another handle to the same `work`.
  void rebase(std::span<const Node> work) { work_ = work; }

  /// Leaves the cgroup in place.
  void release() { name_.clear(); }

 private:
  Leaf(std::span<const Node> work, bool unified, std::string name)
      : work_(work), unified_(unified), name_(std::move(name)) {}
  Result<> open_files();

  std::span<const Node> work_;
  bool unified_;
  std::string name_;
  std::optional<uid_t> opener_;  ///< Who must open `tasks`, if the caller will not do.
  sys::Fd members_, pids_max_;
  std::vector<sys::Fd> entries_;
  sys::Fd cpu_, peak_, memory_events_;
  std::vector<sys::Fd> pids_events_;
  Counts taken_;
};

/// Removes the empty leaves of processes that have gone, but for those that were handed over.
void sweep_leaves(std::span<const Node> work, std::span<const std::string> handed_over);

}  // namespace hutch::cgroup
