#pragma once

#include "base/wire/plan.hpp"

namespace hutch::init {

/// Under cgroup v2, the JVM and Node look for their limits at the path that /proc/self/cgroup gives
/// them. That path ends in the name of their command's cgroup, which has no limits of its own. So
/// each running command gets a symlink there that leads to the session's cgroup.
class CgroupLinks {
 public:
  /// It does nothing if the plan asks for no links.
  static Result<CgroupLinks> open(const wire::Plan& plan);

  void add(const std::string& cgroup) const;
  void remove(const std::string& cgroup) const;

 private:
  sys::Fd directory_;  ///< A writable mount of it that is attached nowhere.
};

}  // namespace hutch::init
