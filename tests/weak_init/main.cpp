// hutch-init with one layer left out: the one that its directory is named after. It is the real
// code, with a few of its steps swapped for the ones below.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/sys/mount.hpp"
#include "base/sys/text.hpp"
#include "init/namespaces.hpp"
#include "init/network.hpp"
#include "init/privilege.hpp"
#include "init/root.hpp"
#include "init/spawn.hpp"

namespace hutch::init::weak {
namespace {

const std::string kMissing = sys::name_of(sys::parent_of(*sys::read_link("/proc/self/exe")));

/// The canary terminal that verify has opened, if this is that row.
const sys::Fd kTerminal = [] {
  for (int fd = 3; fd < 64; ++fd) {
    const std::string path = "/proc/" + std::to_string(getppid()) + "/fd/" + std::to_string(fd);
    if (sys::read_link(path).value_or("").starts_with("/dev/pts/"))
      return *sys::Fd::open(path, O_RDWR | O_NOCTTY);
  }
  return sys::Fd();
}();

Result<> unshare_namespaces() {
  if (!kMissing.ends_with("-namespace")) return init::unshare_namespaces();
  const int kept = kMissing == "ipc-namespace" ? CLONE_NEWNET : CLONE_NEWIPC;
  return sys::check(unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWUTS | kept),
                    "unshare");
}

Result<Sources> open_sources(wire::Plan& plan, std::vector<sys::Fd> fds) {
  for (wire::Node& node : plan.nodes) {
    if (kMissing == "read-only-uploads" && node.target == "workspace/uploads") node.attributes = 0;
    if (kMissing == "noexec" && node.target == "tmp") node.attributes = 0;
  }
  if (kMissing == "pinned-workspace")
    std::erase_if(plan.nodes, [](const wire::Node& node) { return node.target == "workspace"; });
  if (kMissing == "network-namespace") {
    plan.loopback = false;
    plan.nodes.push_back({wire::Node::Kind::Directory, "var/run"});
    plan.nodes.push_back({wire::Node::Kind::Directory, "var/run/nscd"});
  }
  if (kMissing == "filter") {
    const sock_filter allow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
    plan.filter.assign(reinterpret_cast<const char*>(&allow), sizeof allow);
  }
  Sources sources = TRY(init::open_sources(plan, std::move(fds)));
  if (kMissing == "overlay") {
    // Every sandbox then writes straight to the directory that the link `root` leads to.
    const std::string link = sys::parent_of(TRY(sys::read_link("/proc/self/exe"))) + "/root";
    sources.overlay = TRY(sys::clone_mount(TRY(sys::Fd::open(link, O_PATH)), link));
    TRY(sys::restrict_mount(sources.overlay, MOUNT_ATTR_NOSUID, link));
  }
  return sources;
}

Result<> enter_root(const sys::Fd& root) {
  if (kMissing != "detached-root") return init::enter_root(root);
  TRY(sys::check(fchdir(root.get()), "enter"));
  return sys::check(syscall(SYS_pivot_root, ".", "."), "pivot");
}

Result<> seal_root(const wire::Plan& plan, const sys::Fd& root) {
  return kMissing == "sealed-root" ? Result<>() : init::seal_root(plan, root);
}

Result<> narrow_bounding_set() {
  return kMissing == "dropped-capabilities" ? Result<>() : init::narrow_bounding_set();
}

Result<> drop_privilege(const wire::Plan& plan) {
  return kMissing == "dropped-capabilities" ? sys::check(prctl(PR_SET_DUMPABLE, 0), "hide")
                                            : init::drop_privilege(plan);
}

auto spawn(wire::Start start, std::vector<sys::Fd>& fds, bool traced, const Trusted& trusted) {
  if (kMissing == "built-environment")
    start.environment.emplace_back("HUTCH_VERIFY_CANARY=inherited");
  if (kMissing == "own-streams" && kTerminal) fds[wire::Start::kStdin] = *kTerminal.duplicate();
  if (kMissing == "cgroup") {
    start.unified = false;
    fds.resize(wire::Start::kEntry);
    fds.push_back(*sys::Fd::open("/dev/null", O_WRONLY));
  }
  return init::spawn(start, fds, traced, trusted);
}

}  // namespace
}  // namespace hutch::init::weak

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
#define unshare_namespaces weak::unshare_namespaces
#define open_sources weak::open_sources
#define enter_root weak::enter_root
#define seal_root weak::seal_root
#define narrow_bounding_set weak::narrow_bounding_set
#define drop_privilege weak::drop_privilege
#define spawn weak::spawn
#include "init/main.cpp"
#include "init/supervisor.cpp"
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
