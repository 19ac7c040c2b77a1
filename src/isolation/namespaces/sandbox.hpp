#pragma once

#include "base/sys/child.hpp"
#include "hutch/host.hpp"
#include "isolation/cgroup/group.hpp"
#include "isolation/namespaces/access.hpp"
#include "isolation/namespaces/plan.hpp"

namespace hutch::sandbox {

/// The one owner of a sandbox. When it goes, every process is killed and the cgroups are removed.
class Sandbox {
 public:
  /// Starts hutch-init, which makes the namespaces while the caller gets a blueprint ready.
  static Result<std::unique_ptr<Sandbox>> begin(const Host& host);
  Result<> finish(const Blueprint& blueprint);

  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  [[nodiscard]] const std::shared_ptr<Access>& access() const { return access_; }
  Result<> set_limits(const Limits& limits) const;

  /// Gives init, for a caller that has more to do while the kernel takes its mounts apart.
  sys::Child kill();

  /// The socket that the sandbox's proxy port leads to, if it has one.
  sys::Fd take_proxy_listener() { return std::move(proxy_listener_); }

 private:
  Sandbox() = default;
  Result<> spawn_launcher(const Host& host);
  Result<> await_namespaces();
  Result<> make_v1_group(sys::Owner user);
  Result<> make_unified_group(sys::Owner user);
  Result<> launch(const wire::Plan& plan, const std::vector<int>& fds, const Blueprint& blueprint);
  Result<> share_access(sys::Owner user, sys::Fd root, cgroup::Leaf leaf);

  cgroup::Place place_;
  bool unified_ = false;
  std::optional<cgroup::Pool> pool_;
  sys::Child init_;
  cgroup::Group group_;
  sys::Socket control_;
  sys::Fd launcher_errors_;
  sys::Child launcher_;
  bool unshared_ = false;
  std::shared_ptr<Access> access_;
  sys::Fd proxy_listener_;
};

}  // namespace hutch::sandbox
