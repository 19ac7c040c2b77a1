#include "isolation/namespaces/scope.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sys/lock.hpp"
#include "base/sys/text.hpp"
#include "base/wire/plan.hpp"

namespace hutch::isolation::namespaces {
namespace {

constexpr const char* kSockets = "hutch-scopes";

std::string runtime_directory() { return "/run/user/" + std::to_string(geteuid()); }

/// A sandbox inherits from the process in the scope what it would otherwise inherit from its
/// caller. So only callers that agree on those things share a scope.
Result<std::string> socket_name(const std::string& init, const std::string& slice) {
  std::vector<std::string> parts{init, std::to_string(wire::kVersion), slice};
  constexpr int kThisProcess = 1;  // IOPRIO_WHO_PROCESS
  for (const long priority :
       std::initializer_list<long>{getpriority(PRIO_PROCESS, 0), sched_getscheduler(0),
                                   syscall(SYS_ioprio_get, kThisProcess, 0)})
    parts.push_back(std::to_string(priority));
  for (const char* kind : {"mnt", "user", "pid", "cgroup"})
    parts.push_back(TRY(sys::read_link(std::string("/proc/self/ns/") + kind)));
  for (const char* file :
       {"/proc/self/limits", "/proc/self/attr/current", "/proc/self/oom_score_adj"})
    parts.push_back(sys::read_file(file).value_or(""));
  const std::string status = TRY(sys::read_file("/proc/self/status"));
  for (const char* key : {"Gid:", "Groups:", "NoNewPrivs:", "Seccomp_filters:"})
    parts.emplace_back(sys::field(status, key).value_or(""));
  return std::to_string(std::hash<std::string>()(sys::join(parts, "\n")));
}

/// Gives the name of the pool's slice.
Result<std::string> bound_slice(const cgroup::Pool& pool) {
  std::string slice = "hutch_" + pool.name + ".slice";
  const auto limit = [](const auto& value) { return value ? std::to_string(*value) : "infinity"; };
  TRY(sys::run_tool({"systemctl", "--user", "--runtime", "set-property", slice,
                     "MemoryMax=" + limit(pool.bounds.memory),
                     "TasksMax=" + limit(pool.bounds.pids)}));
  return slice;
}

/// Gives what systemd-run and the process in the scope said, which is nothing if all went well.
Result<std::string> make_scope(const std::string& init, const std::string& slice,
                               const std::string& socket) {
  sys::Pipe errors = TRY(sys::Pipe::make());
  sys::Child::Options options{{TRY(sys::find_tool("systemd-run"))},
                              {"XDG_RUNTIME_DIR=" + runtime_directory()},
                              {-1, -1, errors.writer.get()}};
  std::vector<std::string>& argv = options.argv;
  argv.insert(argv.end(), {"--user", "--scope", "--quiet", "--collect", "--property=Delegate=yes",
                           "--property=TasksMax=infinity", "--description=hutch sandboxes"});
  if (!slice.empty()) argv.push_back("--slice=" + slice);
  argv.insert(argv.end(), {init, wire::kServeLaunches, socket});
  const sys::Child tool = TRY(sys::Child::spawn(options));
  errors.writer.close();
  if (!sys::wait_readable(errors.reader.get(), sys::Clock::now() + wire::kReplyPatience))
    return "it did not answer";
  return sys::read_all(errors.reader.get(), "systemd-run");
}

Result<sys::Socket> connect_to_scope(const std::string& init, const std::string& slice) {
  const sys::Dir runtime = TRY(sys::Dir::open(runtime_directory()));
  TRY(runtime.make_dir_if_missing(kSockets));
  const sys::Dir dir = TRY(runtime.open_dir(kSockets));
  const std::string name = TRY(socket_name(init, slice));
  if (Result<sys::Socket> found = sys::Socket::connect(dir, name)) return found;

  // Of the starts that come together, one makes the scope and the others wait for it.
  const sys::FileLock lock = TRY(sys::FileLock::take_in_time(dir.fd(), LOCK_EX, dir.path()));
  if (Result<sys::Socket> found = sys::Socket::connect(dir, name)) return found;
  const std::string said = TRY(make_scope(init, slice, dir.path_of(name)));
  Result<sys::Socket> made = sys::Socket::connect(dir, name);
  if (made || said.empty()) return made;
  return sys::fail(ErrorCode::HostNotReady,
                   "systemd-run failed: " + sys::printable(sys::trim(said)));
}

Result<cgroup::Place> launch(const sys::Socket& scope, int control, int owner) {
  ucred peer{};
  socklen_t size = sizeof peer;
  TRY(sys::check(getsockopt(scope.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "find the scope"));
  cgroup::Place place = TRY(cgroup::use_scope_of(peer.pid));
  TRY(scope.send(wire::encode(wire::Launch{}), std::array{control, owner}));
  TRY(wire::receive_reply<wire::Done>(scope, "hutch-scope"));
  return place;
}

}  // namespace

Result<cgroup::Place> launch_in_scope(const std::string& init,
                                      const std::optional<cgroup::Pool>& pool, int control,
                                      int owner) {
  const std::string slice = pool ? TRY(bound_slice(*pool)) : "";
  const auto attempt = [&] {
    return connect_to_scope(init, slice).and_then([&](const sys::Socket& scope) {
      return launch(scope, control, owner);
    });
  };
  Result<cgroup::Place> place = attempt();
  // The process in an idle scope may have ended just as this one connected.
  constexpr std::array kOfEnding{EPIPE, ECONNRESET, ENOENT, ENODEV, ESRCH};
  if (!place && sys::contains(kOfEnding, place.error().system_error)) place = attempt();
  if (!place) return cgroup::explain(place.error(), true);
  return place;
}

}  // namespace hutch::isolation::namespaces
