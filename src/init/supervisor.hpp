#pragma once

#include "base/sys/pacer.hpp"
#include "init/cgroup_links.hpp"
#include "init/lookups.hpp"
#include "init/network.hpp"
#include "init/pause.hpp"
#include "init/tracer.hpp"

namespace hutch::init {

/// The life of PID 1: it starts each command, reaps, and reports.
class Supervisor {
 public:
  Supervisor(const sys::Socket& control, const wire::Plan& plan, sys::Fd owner, sys::Fd denials,
             Listeners listeners, CgroupLinks links);

  /// Returns when the owner has gone. When PID 1 exits, the kernel kills all the rest.
  Result<> run();

 private:
  /// False when no more can come.
  bool take_request();
  void take_notice();
  void start(const wire::Start& start, std::vector<sys::Fd>& fds);

  /// Says whether any child is left.
  bool reap();

  const sys::Socket& control_;
  const wire::Plan& plan_;
  sys::Fd owner_;
  sys::Fd denials_;
  Listeners listeners_;
  CgroupLinks links_;
  Commands commands_;
  std::optional<Pause> pause_;
  Trusted trusted_{plan_.marks};
  Observer observer_{plan_, commands_, trusted_};
  Tracer tracer_{observer_, commands_, trusted_, plan_};
  Lookups lookups_{observer_};
  sys::Pacer pacer_;
  bool someone_ended_ = false;
};

}  // namespace hutch::init
