#pragma once

#include "base/sys/child.hpp"
#include "hutch/host.hpp"
#include "isolation/cgroup/group.hpp"
#include "isolation/namespaces/guest.hpp"
#include "isolation/namespaces/plan.hpp"

namespace hutch::isolation::namespaces {

/// A sandbox made of namespaces and cgroups, with hutch-init as its PID 1.
class Machine final : public isolation::Machine {
 public:
  /// Starts hutch-init, which makes the namespaces while the caller gets a blueprint ready.
  static Result<sys::Local<Machine>> begin(const Host& host);
  ~Machine() override;

  Result<std::shared_ptr<isolation::Guest>> start(const Blueprint& blueprint) override;

  /// Takes what `compile` takes, apart from the blueprint.
  using Planner =
      std::function<Result<wire::Plan>(std::span<const cgroup::Node>, bool, std::vector<int>&)>;

  /// Starts it with another plan and other limits than the blueprint would give.
  Result<std::shared_ptr<Guest>> start(const Blueprint& blueprint, const Limits& limits,
                                       const Planner& planner);
  Result<> set_limits(const Limits& limits) override;
  [[nodiscard]] Result<Consumption> consumption() const override;
  Result<> pause(std::vector<std::string> untimed) override;
  void resume() override;
  [[nodiscard]] int waking() const override { return pause_.get(); }
  sys::Fd take_proxy_listener() override { return std::move(proxy_listener_); }
  void sweep(std::span<const std::string> kept) override {
    cgroup::sweep_leaves(guest_->work(), kept);
  }
  void stop() override;

 private:
  Machine() = default;
  /// Gives the place where the sandbox's cgroups are to be.
  Result<cgroup::Place> spawn_launcher(const Host& host);
  Result<> await_namespaces();
  Result<> make_v1_group(sys::Owner user);
  Result<> make_unified_group(sys::Owner user);
  Result<> launch(const wire::Plan& plan, const std::vector<int>& fds, const Blueprint& blueprint,
                  const Limits& limits);
  Result<cgroup::Work> describe_work(const Blueprint& blueprint);
  Result<cgroup::Freezer> freezer();
  Result<> limit_init(const Limits& limits) const;
  [[nodiscard]] Result<cgroup::Place> open_place() const;

  std::vector<cgroup::Address> place_;
  bool unified_ = false;
  std::optional<cgroup::Pool> pool_;
  sys::Child init_;  ///< Once it has started, the guest has its pidfd.
  cgroup::Group group_;
  sys::Socket control_;
  sys::Child launcher_;  ///< Empty if it was started in a scope.
  std::shared_ptr<Guest> guest_;
  sys::Fd proxy_listener_;
  sys::Socket pause_;  ///< The sandbox is paused while both ends are open.
  sys::Fd mounts_;     ///< Its mount namespace, if that may outlast it for a moment.
};

/// The pool that caps the host's sessions together, if it has a capacity.
std::optional<cgroup::Pool> pool_of(const Host& host);

}  // namespace hutch::isolation::namespaces
