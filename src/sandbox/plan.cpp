#include "sandbox/plan.hpp"

#include <unistd.h>

#include "filter/compile.hpp"
#include "policy/environment.hpp"
#include "sandbox/findings.hpp"
#include "sandbox/identity.hpp"
#include "sandbox/layout.hpp"
#include "sys/mount.hpp"
#include "sys/random.hpp"

namespace hutch::sandbox {
namespace {

Result<std::vector<wire::Node>> lay_out(const Blueprint& blueprint, const wire::Plan& plan,
                                        std::vector<int>& fds) {
  using enum wire::Node::Kind;
  Layout layout;
  TRY(layout.add_system(plan.system_root));
  layout.add_private(blueprint.policy);
  if (plan.proxy_port != 0) layout.add(File, policy::kTrustFile, blueprint.trusted_authorities);
  if (!plan.loopback && plan.watch != wire::Watch::Nothing) layout.add(Directory, "/var/run/nscd");
  for (const auto& [mount, detached] : blueprint.shares) {
    layout.add(detached ? Attach : Bind, mount.target, mount.source,
               MOUNT_ATTR_NODEV | (mount.writable ? 0 : MOUNT_ATTR_RDONLY), fds.size());
    if (detached) fds.push_back(detached.get());
  }
  return std::move(layout).take();
}

Result<std::string> compile_filter(const Policy& policy, const wire::Plan& plan) {
  const std::vector<sock_filter> code =
      TRY(filter::compile({.deny_unknown = policy.profile == Profile::Strict,
                           .added = policy.syscalls,
                           .watch = plan.watch,
                           .marks = plan.marks}));
  return std::string(reinterpret_cast<const char*>(code.data()), code.size() * sizeof(sock_filter));
}

}  // namespace

Result<wire::Plan> compile(const Blueprint& blueprint, std::vector<int>& fds) {
  const Policy& policy = blueprint.policy;
  wire::Plan plan{
      .clear_groups = geteuid() == 0,
      .system_root = TRY(sys::real_path(policy.filesystem.root)),
      .loopback = policy.profile == Profile::Default || !policy.network.empty(),
      .proxy_port = policy.network.empty() ? std::uint16_t{0} : policy::kProxyPort,
      .watch = static_cast<wire::Watch>(policy.audit.level),
      .marks = {TRY(sys::random_number()), TRY(sys::random_number()), TRY(sys::random_number())}};
  if (plan.watch == wire::Watch::Everything) set_watched_paths(plan, policy);
  if (blueprint.volume) {
    plan.volume = {.source = blueprint.volume->mount.source,
                   .fd = static_cast<std::uint32_t>(fds.size())};
    fds.push_back(blueprint.volume->detached.get());
  }
  plan.nodes = TRY(lay_out(blueprint, plan, fds));
  plan.filter = TRY(compile_filter(policy, plan));
  return plan;
}

}  // namespace hutch::sandbox
