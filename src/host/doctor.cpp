#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "disk/volume.hpp"
#include "hutch/session.hpp"
#include "sandbox/host.hpp"
#include "session/home.hpp"
#include "sys/child.hpp"
#include "sys/landlock.hpp"
#include "wire/plan.hpp"

namespace hutch {
namespace {

using Finding = Result<std::string>;

Finding examine_kernel(const Host& /*host*/) {
  TRY(sandbox::check_kernel());
  return "new enough";
}

/// By the real helper, as AppArmor decides by program.
Finding examine_namespaces(const Host& host) {
  auto [ours, theirs] = TRY(sys::Socket::pair());
  const sys::Child init = TRY(sys::Child::spawn(
      {{TRY(sandbox::helper_program(host, "hutch-init"))}, {}, {-1, -1, -1, theirs.get()}}));
  theirs = {};
  TRY(wire::receive_reply<wire::Unshared>(ours, "hutch-init").map_error(sandbox::diagnose));
  return "all six can be made";
}

Finding examine_seccomp(const Host& /*host*/) {
  std::uint32_t action = SECCOMP_RET_USER_NOTIF;
  TRY(sys::check(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action), "use seccomp filters")
          .map_error(sandbox::diagnose));
  return "filters are available";
}

Finding examine_cgroups(const Host& host) {
  cgroup::Place place = TRY(cgroup::locate());
  if (place.needs_scope()) return "v2, in a scope of your systemd user manager";
  const bool unified = place.unified;
  const std::string found = (unified ? "v2, beneath " : "v1, beneath ") + place.nodes[0].dir.path();
  cgroup::Group group;
  const Limits limits;
  const Result<> made =
      group.create(std::move(place), sandbox::pool_of(host), geteuid()).and_then([&] {
        return cgroup::apply({limits.memory, limits.pids, limits.cpus}, group.work(), unified);
      });
  if (!made) return cgroup::explain(made.error(), unified);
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

/// These two are needed only by policies that ask for them, which are refused without.
Finding examine_disk(const Host& host) {
  const Result<disk::Method> method = disk::available_method(TRY(session::Home::open(host)).path());
  if (method) return "a hard limits.disk uses " + std::string(to_string(*method));
  return "limits.disk works only by watchdog. " + method.error().hint;
}

Finding examine_landlock(const Host& /*host*/) {
  return sys::Ruleset::version() >= 2
             ? "commands.allow and network rules can be enforced"
             : "absent, so policies with commands.allow or network rules are refused";
}

}  // namespace

std::vector<Check> doctor(const Host& host) {
  constexpr std::array<std::pair<const char*, Finding (*)(const Host&)>, 8> kExaminations{
      {{"kernel", examine_kernel},
       {"user-namespaces", examine_namespaces},
       {"seccomp", examine_seccomp},
       {"cgroups", examine_cgroups},
       {"disk", examine_disk},
       {"landlock", examine_landlock},
       {"tree-kill", examine_tree_kill},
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
