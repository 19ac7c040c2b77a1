#pragma once

#include "isolation/cgroup/freezer.hpp"
#include "isolation/cgroup/limits.hpp"

namespace hutch::cgroup {

/// A cap on all the sandboxes that name the same pool.
struct Pool {
  std::string name;
  Bounds bounds;
};

/// The cgroups of one sandbox, which are removed when this object goes.
///
/// Under v1 init stays where its owner is. Under v2 the group has the children `init` and `work`,
/// because init can start a process in a cgroup only if it may write to their common ancestor.
class Group {
 public:
  Group() = default;
  Group(Group&&) noexcept = default;
  Group& operator=(Group&&) = delete;
  ~Group() { remove(); }

  /// `uid` is init's on the host.
  Result<> create(Place place, const std::optional<Pool>& pool, uid_t uid);

  /// Removes the groups that crashed processes left beside this one.
  void sweep_siblings() const;

  /// Under v1, gives the group's cgroup in the freezer hierarchy, which the first call makes.
  Result<Freezer> v1_freezer();

  /// Waits for its processes, which have been killed, to leave.
  void remove();

  /// Closes all but one of its descriptors. `work` and `init` are empty from then on.
  void settle();

  /// Where the limits are, and each command's cgroup is made.
  [[nodiscard]] const std::vector<Node>& work() const { return work_; }

  /// Empty unless init has yet to be put there.
  [[nodiscard]] const sys::Dir& init() const { return init_; }

 private:
  Result<std::vector<Node>> enter_pool(std::span<const Node> outside, const Pool& pool,
                                       bool unified);

  std::vector<Address> outside_pool_;
  std::string pool_name_;
  std::vector<Address> parents_;
  std::string name_;
  std::string freezer_;
  sys::Fd claim_;
  std::vector<Node> work_;
  sys::Dir init_;
};

/// Removes the cgroups of sandboxes whose owners have gone, in `parents` and in the pools there.
/// Pools that are then empty go too.
void sweep_with_pools(std::span<const Node> parents);

}  // namespace hutch::cgroup
