#include "init/cgroup_links.hpp"

#include <fcntl.h>

#include "base/sys/mount.hpp"
#include "base/sys/unwatched.hpp"

namespace hutch::init {

Result<CgroupLinks> CgroupLinks::open(const wire::Plan& plan) {
  CgroupLinks links;
  if (!plan.cgroup_links.empty()) {
    links.directory_ =
        TRY(sys::clone_mount(TRY(sys::Fd::open(plan.cgroup_links, O_PATH)), plan.cgroup_links));
  }
  return links;
}

// The root has more inodes than init has descriptors for commands, so there is always room.
void CgroupLinks::add(const std::string& cgroup) const {
  if (directory_) sys::unwatched(SYS_symlinkat, wire::kOwnCgroup, directory_.get(), cgroup.c_str());
}

void CgroupLinks::remove(const std::string& cgroup) const {
  if (directory_) sys::unwatched(SYS_unlinkat, directory_.get(), cgroup.c_str());
}

}  // namespace hutch::init
