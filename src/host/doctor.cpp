#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <thread>

#include "base/sys/child.hpp"
#include "base/sys/claim.hpp"
#include "base/sys/landlock.hpp"
#include "base/sys/text.hpp"
#include "base/tree/walk.hpp"
#include "base/wire/plan.hpp"
#include "host/image_support.hpp"
#include "hutch/session.hpp"
#include "isolation/host.hpp"
#include "isolation/namespaces/diagnose.hpp"
#include "isolation/namespaces/machine.hpp"
#include "isolation/rootfs/prepared.hpp"
#include "session/home.hpp"
#include "storage/disk/volume.hpp"

namespace hutch {
namespace {

using Finding = Result<std::string>;

Finding examine_kernel(const Host& /*host*/) {
  TRY(isolation::check_kernel());
  return "has every feature that hutch needs";
}

/// By the real helper, as AppArmor decides by program.
Finding examine_namespaces(const Host& host) {
  TRY(isolation::check_kernel());
  auto [ours, theirs] = TRY(sys::Socket::pair());
  const sys::Child init = TRY(sys::Child::spawn(
      {{TRY(isolation::helper_program(host, "hutch-init"))}, {}, {-1, -1, -1, theirs.get()}}));
  theirs = {};
  TRY(wire::receive_reply<wire::Unshared>(ours, "hutch-init")
          .map_error(isolation::namespaces::diagnose));
  return "all six can be made";
}

/// Installs a filter with a listener, as init does. It binds only a thread that then ends.
Result<> try_seccomp_listener() {
  Result<> result;
  std::thread([&result] {
    sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog program{1, &allow};
    result = sys::check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    if (!result) return;
    const Result<sys::Fd> listener = sys::Fd::adopt(
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program),
        "use seccomp filters");
    if (!listener) result = sys::Failure(listener.error());
  }).join();
  return result;
}

Finding examine_seccomp(const Host& /*host*/) {
  const Result<> tried = try_seccomp_listener();
  if (tried) return "filters are available";
  if (tried.error().system_error != EBUSY)
    return sys::Failure(isolation::namespaces::diagnose(tried.error()));
  return "filters are available, but another seccomp listener exists (as under WSL2), so commands "
         "are always traced";
}

Finding examine_cgroups(const Host& host) {
  cgroup::Place place = TRY(cgroup::locate());
  if (place.needs_scope()) return "v2, in a scope of your systemd user manager";
  const bool unified = place.unified;
  const std::string found = (unified ? "v2, beneath " : "v1, beneath ") + place.nodes[0].dir.path();
  cgroup::Group group;
  const Limits limits;
  const Result<> made =
      group.create(std::move(place), isolation::namespaces::pool_of(host), geteuid()).and_then([&] {
        return cgroup::apply({limits.memory, limits.pids, limits.cpus}, group.work(), unified);
      });
  if (!made) return cgroup::explain(made.error(), unified);
  if (unified) return found;
  // Without a freezer only a pause is refused, so the check still passes.
  if (const Result<std::string> freezer = cgroup::locate_freezer(); !freezer)
    return found + "; " + freezer.error().message + ". " + freezer.error().hint;
  return found;
}

Finding examine_tree_kill(const Host& host) {
  Session session = TRY(Session::temporary(host));
  const RunResult started = TRY(session.run({.line = "(sleep 20 & echo $! >pid)"}));
  const RunResult checked =
      TRY(session.run({.line = "read -r pid <pid; ! grep -s '^State:.[^Z]' /proc/$pid/status"}));
  if (started.leftovers == 1 && checked.exit_code == 0)
    return "what a command leaves running is killed";
  return sys::fail(ErrorCode::HostNotReady, "a process outlived its command",
                   "Report this, with `uname -r`.");
}

Finding examine_run(const Host& host) {
  const RunResult result = TRY(TRY(Session::single_use(host)).run({.line = "echo ready"}));
  if (result.out == "ready\n") return "a command ran with every layer on";
  return sys::fail(ErrorCode::HostNotReady, "the shell did not run: " + render(result, 400));
}

Finding write_in_workspace(const Host& host, const sys::Dir& workspace) {
  Session session = TRY(Session::single_use(host, {}, workspace.path()));
  const RunResult result = TRY(session.run({.line = "echo ready >made"}));
  if (workspace.read("made") == "ready\n")
    return "-w works on a directory in " + sys::parent_of(workspace.path());
  return sys::fail(ErrorCode::HostNotReady,
                   "a command could not write to a directory given with -w: " + render(result, 400),
                   "Leave -w out, and upload files to a session instead.");
}

/// Whether -w works can depend on the filesystem. /var/tmp comes before /tmp because it is more
/// often on the same one as people's files.
Finding examine_workspace(const Host& host) {
  const std::string name = TRY(sys::claimed_name("hutch.doctor"));
  for (const std::string& place :
       {sys::own_variable("TMPDIR"), std::string("/var/tmp"), std::string("/tmp")}) {
    const Result<sys::Dir> parent = sys::Dir::open(place);
    if (!parent || !parent->make_dir(name)) continue;
    Finding finding = parent->open_dir(name).and_then(
        [&](const sys::Dir& workspace) { return write_in_workspace(host, workspace); });
    TRY(tree::remove(*parent, name));
    return finding;
  }
  return sys::fail(ErrorCode::HostNotReady, "there is no temporary directory to try -w on",
                   "Set TMPDIR to a directory that you can write to.");
}

Finding examine_settings(const Host& host) {
  const rootfs::Prepared root =
      TRY(rootfs::Prepared::open(TRY(TRY(session::Home::open(host)).roots()), {}));
  const rootfs::Manifest& manifest = root.manifest();
  if (manifest.package_manager.empty())
    return "no dpkg or rpm database can be read, so a sandbox gets only a short list of /etc";
  const std::string found = "a sandbox gets what " + manifest.package_manager + " installed";
  if (manifest.left_out.empty()) return found;
  constexpr std::size_t kMostNamed = 20;
  const std::size_t named = std::min(manifest.left_out.size(), kMostNamed);
  const std::size_t others = manifest.left_out.size() - named;
  return found + ", except for what was changed since and may hold a secret: " +
         sys::join(std::span(manifest.left_out).first(named), ", ") +
         (others == 0 ? "" : ", and " + std::to_string(others) + " more");
}

/// These two are needed only by policies that ask for them, which are refused without.
Finding examine_disk(const Host& host) {
  const Result<disk::Method> method = disk::available_method(TRY(session::Home::open(host)).path());
  if (method) return "a hard limits.disk uses " + std::string(to_string(*method));
  return "limits.disk works only by watchdog. " + method.error().hint;
}

Finding examine_landlock(const Host& /*host*/) {
  const int version = sys::Ruleset::version();
  if (version >= 2) return "commands.allow and network rules can be enforced";
  if (version == 1)
    return "network rules can be enforced; commands.allow needs Landlock ABI 2, so it is refused";
  return "absent, so policies with commands.allow or network rules are refused";
}

Finding examine_images(const Host& host) { return host::describe_image_support(host); }

}  // namespace

std::vector<Check> doctor(const Host& host) {
  constexpr std::array<std::pair<const char*, Finding (*)(const Host&)>, 11> kExaminations{
      {{"kernel", examine_kernel},
       {"user-namespaces", examine_namespaces},
       {"seccomp", examine_seccomp},
       {"cgroups", examine_cgroups},
       {"disk", examine_disk},
       {"landlock", examine_landlock},
       {"images", examine_images},
       {"settings", examine_settings},
       {"tree-kill", examine_tree_kill},
       {"workspace", examine_workspace},
       {"run", examine_run}}};
  std::vector<Check> checks;
  for (const auto& [name, examine] : kExaminations) {
    const Finding finding = examine(host);
    checks.push_back(finding ? Check{name, true, *finding}
                             : Check{name, false, finding.error().message, finding.error().hint});
  }
  return checks;
}

}  // namespace hutch
