#include "isolation/namespaces/plan.hpp"

#include <unistd.h>

#include "base/sys/ids.hpp"
#include "base/sys/random.hpp"
#include "isolation/findings.hpp"
#include "isolation/namespaces/layout.hpp"
#include "isolation/namespaces/sysfs.hpp"
#include "policy/environment.hpp"
#include "policy/syscalls/compile.hpp"

namespace hutch::isolation::namespaces {
namespace {

Result<> lay_out(const Blueprint& blueprint, std::span<const cgroup::Node> work, bool unified,
                 wire::Plan& plan, std::vector<int>& fds) {
  const Policy& policy = blueprint.policy;
  Layout layout(policy);
  TRY(layout.add_programs(plan.system_root));
  layout.add_program_data(*blueprint.root);
  for (const Share& copy : blueprint.copies) {
    // The prepared /etc has places for the policy's mounts.
    if (copy.mount.target == "/etc" || layout.is_free(copy.mount.target)) layout.add(copy, fds);
  }
  if (plan.proxy_port != 0) layout.add_trust(*blueprint.root, blueprint.trusted_authorities);
  layout.add_private();
  add_processors(layout, policy.profile);
  if (policy.profile != Profile::Strict)
    plan.cgroup_links = TRY(add_cgroups(layout, work, unified));
  if (!plan.loopback && plan.watch != wire::Watch::Nothing)
    layout.add(wire::Node::Kind::Directory, "/var/run/nscd");
  for (const Share& share : blueprint.shares) layout.add(share, fds);
  layout.add_workspace_views(blueprint);
  plan.nodes = std::move(layout).take();
  return {};
}

Result<std::string> compile_filter(const Policy& policy, const wire::Plan& plan) {
  const std::vector<sock_filter> code =
      TRY(syscalls::compile({.deny_unknown = policy.profile == Profile::Strict,
                             .added = policy.syscalls,
                             .watch = plan.debugging ? wire::Watch::Nothing : plan.watch,
                             .marks = plan.marks,
                             .debugging = plan.debugging}));
  return std::string(reinterpret_cast<const char*>(code.data()), code.size() * sizeof(sock_filter));
}

}  // namespace

Result<wire::Plan> compile(const Blueprint& blueprint, std::span<const cgroup::Node> work,
                           bool unified, std::vector<int>& fds) {
  const Policy& policy = blueprint.policy;
  wire::Plan plan{.clear_groups = TRY(sys::may_set_groups()),
                  .system_root = blueprint.root->system(),
                  .loopback = policy.profile != Profile::Strict || !policy.network.empty(),
                  .proxy_port = policy.network.empty() ? std::uint16_t{0} : policy::kProxyPort,
                  .watch = static_cast<wire::Watch>(policy.audit.level),
                  .debugging = policy.debugging,
                  .denial_kills = policy.profile != Profile::Coding,
                  .needs_mounts = !blueprint.guards.empty()};
  plan.marks = {TRY(sys::random_number()), TRY(sys::random_number()), TRY(sys::random_number())};
  if (plan.watch == wire::Watch::Everything) set_watched_paths(plan, policy);
  if (!blueprint.project_path.empty()) plan.own_paths.push_back(blueprint.project_path);
  if (blueprint.volume) {
    plan.volume = {.source = blueprint.volume->mount.source,
                   .fd = static_cast<std::uint32_t>(fds.size())};
    fds.push_back(blueprint.volume->detached.get());
  }
  TRY(lay_out(blueprint, work, unified, plan, fds));
  plan.filter = TRY(compile_filter(policy, plan));
  return plan;
}

}  // namespace hutch::isolation::namespaces
