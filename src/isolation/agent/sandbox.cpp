#include "isolation/agent/sandbox.hpp"

#include <fcntl.h>

#include "policy/environment.hpp"
#include "policy/stored.hpp"

namespace hutch::isolation::vm {
namespace {

Result<Blueprint> blueprint_for(const Boot& boot) {
  Blueprint blueprint{TRY(policy::from_stored(boot.policy)), {wire::kUserId, wire::kUserId}};
  blueprint.project_path = boot.project_path;
  if (!boot.root_inside) return blueprint;
  // 9p cannot shift owners, so each of an image's users has the same number in the guest.
  blueprint.user = {0, 0};
  blueprint.root_inside = RootInside{{{0, 0}, {1, 1}, boot.has_users}, boot.user};
  sys::Fd root = TRY(sys::clone_mount(TRY(sys::Fd::open(kLiveRoot, O_PATH)), kLiveRoot));
  TRY(sys::restrict_mount(root, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, kLiveRoot));
  blueprint.layers.emplace().mounted = std::move(root);
  return blueprint;
}

Result<wire::Plan> plan_for(const Boot& boot, const Blueprint& blueprint,
                            std::span<const cgroup::Node> work, bool unified,
                            std::vector<int>& fds) {
  wire::Plan plan = TRY(namespaces::draft_plan(blueprint, fds));
  plan.system_root = kCachedRoot;
  plan.sealed = boot.sealed;
  namespaces::Layout own(blueprint.policy, plan.root_inside);
  TRY(add_kernel_views(own, blueprint.policy, work, unified, plan));
  if (blueprint.policy.profile != Profile::Strict || plan.root_inside) {
    const std::string size = std::to_string(blueprint.policy.limits.memory / 2);
    own.add(wire::Node::Kind::Tmpfs, policy::kGuestsTemporary, "mode=1777,size=" + size,
            MOUNT_ATTR_NODEV);
  }
  // These ask only for the kernel's user 0, and for no capability.
  for (const char* path : {"/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"}) {
    if (plan.root_inside && access(path, F_OK) == 0)
      own.add(wire::Node::Kind::Again, path, path + 1, namespaces::kReadOnly);
  }
  for (const std::vector<wire::Node>* part : {&boot.system, &own.nodes(), &boot.shares})
    plan.nodes.insert(plan.nodes.end(), part->begin(), part->end());
  plan.filter = namespaces::compile_filter(namespaces::filter_options(blueprint, plan));
  return plan;
}

}  // namespace

Result<Sandbox> Sandbox::start(const Boot& boot) {
  Sandbox sandbox{.machine = TRY(namespaces::Machine::begin({.helpers = "/"}))};
  const Blueprint blueprint = TRY(blueprint_for(boot));
  sandbox.limits = blueprint.policy.limits;
  sandbox.guest = TRY(sandbox.machine->start(
      blueprint, sandbox.limits, std::bind_front(plan_for, std::cref(boot), std::cref(blueprint))));
  return sandbox;
}

}  // namespace hutch::isolation::vm
