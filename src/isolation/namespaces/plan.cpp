#include "isolation/namespaces/plan.hpp"

#include <unistd.h>

#include "base/sys/ids.hpp"
#include "base/sys/random.hpp"
#include "isolation/findings.hpp"
#include "isolation/namespaces/sysfs.hpp"
#include "policy/environment.hpp"

namespace hutch::isolation::namespaces {
namespace {

Result<> add_host_system(Layout& layout, const Blueprint& blueprint, const wire::Plan& plan,
                         std::vector<int>& fds) {
  TRY(layout.add_programs(plan.system_root));
  layout.add_program_data(*blueprint.root);
  for (const Share& copy : blueprint.copies) {
    // The prepared /etc has places for the policy's mounts.
    if (copy.mount.target == "/etc" || layout.is_free(copy.mount.target)) layout.add(copy, fds);
  }
  TRY(layout.add_account(*blueprint.root));
  if (plan.proxy_port != 0) layout.add_trust(*blueprint.root, blueprint.trusted_authorities);
  if (!plan.loopback && plan.watch != wire::Watch::Nothing)
    layout.add(wire::Node::Kind::Directory, "/var/run/nscd");
  if (blueprint.layers) layout.add_template();
  return {};
}

}  // namespace

Result<wire::Plan> draft_plan(const Blueprint& blueprint, std::vector<int>& fds) {
  const Policy& policy = blueprint.policy;
  const bool has_range = blueprint.root_inside && blueprint.root_inside->ids.has_range;
  wire::Plan plan{.clear_groups = has_range || TRY(sys::may_set_groups()),
                  .system_root = blueprint.root == nullptr ? "/" : blueprint.root->system(),
                  .loopback = policy.profile != Profile::Strict || !policy.network.empty(),
                  .proxy_port = policy.network.empty() ? std::uint16_t{0} : policy::kProxyPort,
                  .watch = static_cast<wire::Watch>(policy.audit.level),
                  .debugging = policy.debugging,
                  .denial_kills = policy.profile != Profile::Coding,
                  .needs_mounts = !blueprint.guards.empty(),
                  .root_inside = blueprint.root_inside.has_value()};
  plan.marks = {TRY(sys::random_number()), TRY(sys::random_number()), TRY(sys::random_number())};
  if (plan.watch != wire::Watch::Nothing) set_watched_paths(plan, policy);
  if (!blueprint.project_path.empty()) plan.own_paths.push_back(blueprint.project_path);
  if (blueprint.volume) {
    plan.volume = {.source = blueprint.volume->mount.source,
                   .fd = static_cast<std::uint32_t>(fds.size())};
    fds.push_back(blueprint.volume->detached.get());
  }
  if (const std::optional<Layers>& layers = blueprint.layers; layers && layers->mounted) {
    plan.overlay = wire::Overlay{.fd = static_cast<std::uint32_t>(fds.size())};
    fds.push_back(layers->mounted.get());
  } else if (layers) {
    plan.overlay = wire::Overlay{layers->directories, layers->options(false)};
  }
  return plan;
}

Result<> add_system(Layout& layout, const Blueprint& blueprint, wire::Plan& plan,
                    std::vector<int>& fds) {
  if (!plan.root_inside) return add_host_system(layout, blueprint, plan, fds);
  plan.sealed = layout.add_places_on_image();
  layout.add_files_for_image(blueprint, fds);
  return {};
}

Result<> add_kernel_views(Layout& layout, const Policy& policy, std::span<const cgroup::Node> work,
                          bool unified, wire::Plan& plan) {
  layout.add_private();
  // Root of a namespace may change some of that namespace's limits without any capability.
  if (plan.root_inside) layout.add_again(wire::Node::Kind::SystemDir, "/proc/sys", "/proc/sys");
  add_processors(layout, policy.profile);
  if (policy.profile != Profile::Strict)
    plan.cgroup_links = TRY(add_cgroups(layout, work, unified));
  return {};
}

void add_shares(Layout& layout, const Blueprint& blueprint, std::vector<int>& fds) {
  for (const Share& share : blueprint.shares) layout.add(share, fds);
  layout.add_workspace_views(blueprint);
}

syscalls::Options filter_options(const Blueprint& blueprint, const wire::Plan& plan) {
  const Policy& policy = blueprint.policy;
  const std::optional<RootInside>& inside = blueprint.root_inside;
  return {.deny_unknown = policy.profile == Profile::Strict,
          .added = policy.syscalls,
          .watch = plan.debugging ? wire::Watch::Nothing : plan.watch,
          .marks = plan.marks,
          .debugging = plan.debugging,
          .root_inside = inside.has_value(),
          .pretends_users = inside && !inside->ids.has_range};
}

std::string compile_filter(const syscalls::Options& options) {
  const std::vector<sock_filter> code = syscalls::compile(options);
  return std::string(reinterpret_cast<const char*>(code.data()), code.size() * sizeof(sock_filter));
}

Result<wire::Plan> compile(const Blueprint& blueprint, std::span<const cgroup::Node> work,
                           bool unified, std::vector<int>& fds) {
  wire::Plan plan = TRY(draft_plan(blueprint, fds));
  Layout layout(blueprint.policy, plan.root_inside);
  TRY(add_system(layout, blueprint, plan, fds));
  TRY(add_kernel_views(layout, blueprint.policy, work, unified, plan));
  add_shares(layout, blueprint, fds);
  plan.nodes = std::move(layout).take();
  plan.filter = compile_filter(filter_options(blueprint, plan));
  return plan;
}

}  // namespace hutch::isolation::namespaces
