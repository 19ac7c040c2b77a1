#include "isolation/vm/plan.hpp"

#include <fcntl.h>

#include "isolation/host.hpp"
#include "isolation/namespaces/plan.hpp"
#include "isolation/vm/boot_files.hpp"
#include "isolation/vm/files.hpp"
#include "isolation/vm/monitor.hpp"

namespace hutch::isolation::vm {
namespace {

using namespaces::Layout;
using Step = wire::Node::Kind;

constexpr std::uint64_t kForDevices = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC;

/// Under root, a sandbox runs as a user who has no rights to the host's device.
Result<sys::Fd> private_kvm_for(sys::Owner user) {
  struct stat device {};
  TRY(sys::check(stat(kKvm, &device), "examine", kKvm));
  sys::Fd mount = TRY(sys::new_mount("tmpfs", "mode=0755,size=4k,nr_inodes=2", 0));
  TRY(sys::check(mknodat(mount.get(), "kvm", S_IFCHR | 0600, device.st_rdev), "create", kKvm));
  TRY(sys::check(fchownat(mount.get(), "kvm", user.uid, user.gid, 0), "hand over", kKvm));
  return mount;
}

Result<std::vector<wire::Node>> lay_out_monitor(const MonitorFiles& files, bool uses_kvm,
                                                std::vector<int>& fds) {
  Policy least = Policy::of(Profile::Strict);
  least.limits.tmp = 1 << 20;
  Layout layout(least);
  TRY(layout.add_programs("/"));
  layout.add_private();
  for (const Share& share : files.shares) layout.add(share, fds);
  if (files.devices) {
    layout.add(Step::Attach, "/devices", kKvm, kForDevices, fds.size());
    layout.add(Step::Symlink, kKvm, "/devices/kvm");
    fds.push_back(files.devices.get());
  } else if (uses_kvm) {
    layout.add(Step::SystemFile, kKvm, kKvm, kForDevices);
  }
  std::vector<wire::Node> nodes = std::move(layout).take();
  // A relative source would start at the session's system, which may not be the host's.
  for (wire::Node& node : nodes) {
    if (node.kind == Step::SystemDir) node.source.insert(0, "/");
  }
  return nodes;
}

/// The same nodes for the guest, which finds what came from the host at its place beneath `root`.
std::vector<wire::Node> as_seen_by_guest(std::span<const wire::Node> nodes, const char* root) {
  std::vector<wire::Node> seen;
  bool is_in_template = false;
  for (wire::Node node : nodes) {
    is_in_template |= node.kind == Step::Layers;
    if (node.kind == Step::Layers) continue;
    if (node.kind == Step::Bind || node.kind == Step::Attach ||
        (is_in_template && node.kind == Step::Again)) {
      node.kind = Step::Bind;
      node.source = (is_in_template ? kLiveRoot : root) + ("/" + node.target);
    }
    seen.push_back(std::move(node));
  }
  return seen;
}

/// The guest's kernel may be an attacker's, so it learns no host's path, rule or credential's name.
std::string policy_for_guest(const Policy& whole) {
  Policy policy{
      .profile = whole.profile,
      .limits = whole.limits,
      .filesystem = {.tmp_exec = whole.filesystem.tmp_exec, .account = whole.filesystem.account},
      .syscalls = whole.syscalls,
      .audit = whole.audit,
      .debugging = whole.debugging};
  for (const Mount& mount : whole.filesystem.mounts)
    policy.filesystem.mounts.push_back({"/mnt/host", mount.target});
  if (!whole.network.empty()) policy.network.push_back({"proxy.invalid"});
  return policy.to_toml();
}

}  // namespace

Result<MonitorFiles> MonitorFiles::gather(const Host& host, const Blueprint& blueprint) {
  const VirtualMachine& settings = blueprint.policy.vm;
  const Kernel kernel = TRY(find_kernel(settings.kernel));
  const bool uses_kvm = settings.accelerator == Accelerator::Kvm;
  if (uses_kvm) TRY(check_kvm());
  const std::string boot_files = TRY(prepare_boot_files(host, kernel));
  const std::string relay = TRY(helper_program(host, "hutch-relay"));
  MonitorFiles files;
  files.shares.push_back(share_own({boot_files, kBootFiles}, blueprint.user));
  files.shares.push_back(share_own({relay, kRelay}, blueprint.user));
  // Root of a container cannot make devices, but its sandboxes may be able to use the one it has.
  if (uses_kvm && geteuid() == 0)
    files.devices = private_kvm_for(blueprint.user).value_or(sys::Fd());
  return files;
}

Result<wire::Plan> plan_monitor(const Blueprint& blueprint, const MonitorFiles& files,
                                std::vector<int>& fds, Boot& boot) {
  const Policy& policy = blueprint.policy;
  wire::Plan plan = TRY(namespaces::draft_plan(blueprint, fds));
  Layout layout(policy, plan.root_inside);
  TRY(add_system(layout, blueprint, plan, fds));
  boot.system = as_seen_by_guest(layout.nodes(), kCachedRoot);
  const std::size_t first_share = layout.nodes().size();
  add_shares(layout, blueprint, fds);
  boot.shares = as_seen_by_guest(std::span(layout.nodes()).subspan(first_share), kLiveRoot);
  boot.policy = policy_for_guest(policy);
  boot.sealed = plan.sealed;
  boot.project_path = blueprint.project_path;
  if (const std::optional<RootInside>& inside = blueprint.root_inside) {
    boot.root_inside = true;
    boot.has_users = inside->ids.has_range;
    boot.user = inside->user;
  } else {
    for (const char* path : kGuestsOwn) layout.add(Step::Directory, path);
  }

  const bool uses_kvm = policy.vm.accelerator == Accelerator::Kvm;
  plan.nodes = TRY(lay_out_monitor(files, uses_kvm, fds));
  plan.monitor_nodes = plan.nodes.size();
  plan.nodes.insert(plan.nodes.end(), layout.nodes().begin(), layout.nodes().end());
  // What the policy allows commands, and how it watches them, is for the guest's sandbox. A guest
  // can have the monitor try a call that is denied, such as making a set-id file.
  plan.loopback = plan.proxy_port != 0;
  plan.watch = wire::Watch::Nothing;
  plan.debugging = false;
  // A user other than root can open KVM only through a group.
  if (uses_kvm && geteuid() != 0) plan.clear_groups = false;
  plan.denial_kills = false;
  syscalls::Options filter = namespaces::filter_options(blueprint, plan);
  filter.added.clear();
  filter.kvm = uses_kvm;
  plan.filter = namespaces::compile_filter(filter);
  return plan;
}

}  // namespace hutch::isolation::vm
