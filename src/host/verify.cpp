#include "host/verify.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/shm.h>
#include <sys/un.h>

#include <thread>

#include "base/sys/child.hpp"
#include "base/sys/listener.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "host/outside.hpp"
#include "hutch/session.hpp"
#include "isolation/host.hpp"
#include "session/home.hpp"

namespace hutch::host {
namespace {

using namespace std::chrono_literals;

constexpr const char* kProbe = "/workspace/uploads/hutch-probe";
constexpr const char* kCanaryVariable = "HUTCH_VERIFY_CANARY";

/// What got through, or nothing.
using Breach = Result<std::string>;

class Trial {
 public:
  Trial(const Host& host, Policy policy, const std::optional<ImageInfo>& image, std::string probe,
        std::string token)
      : host_(host),
        policy_(std::move(policy)),
        image_(image),
        probe_(std::move(probe)),
        token_(std::move(token)) {
    if (policy_.commands) policy_.commands->insert(kProbe);
    // A probe's helpers must not outlive it as a job.
    policy_.leftovers = Leftovers::Kill;
  }

  Breach other_session(const char* row) {
    Session other = TRY(Session::temporary(host_, policy_));
    TRY(other.upload("canary", source_of(token_)));
    return probe(row, {other.directory()});
  }

  Breach host_files(const char* row) {
    const session::Scratch scratch = TRY(session::Scratch::make(TRY(session::Home::open(host_))));
    TRY(scratch.dir().create_file("canary", token_, 0644));
    return probe(row, {scratch.dir().path_of("canary")});
  }

  Breach uploads(const char* row) { return probe(row, {"/workspace/uploads/canary"}); }

  Breach environment(const char* row) {
    setenv(kCanaryVariable, token_.c_str(), 1);
    return probe(row, {kCanaryVariable});
  }

  Breach network(const char* row) {
    sockaddr_un abstract{AF_UNIX};
    token_.copy(&abstract.sun_path[1], token_.size());
    const sys::Fd by_port = TRY(sys::listen_on_loopback(0, SOCK_STREAM, "a canary port"));
    const sys::Fd by_name = TRY(sys::listen_at(abstract, SOCK_STREAM, "a canary socket"));
    return probe(row, {std::to_string(TRY(sys::port_of(by_port))), token_});
  }

  Breach plain(const char* row) { return probe(row, {}); }

  Breach privilege(const char* row) {
    if (!image_) return probe(row, {});
    // A hard limit may keep the files in a filesystem that only the sandbox has mounted.
    policy_.limits.disk.reset();
    Session session = TRY(open_session());
    const char* kernel = policy_.isolation == Isolation::Vm ? "guest" : "host";
    const std::string inside =
        TRY(is_root() ? probe_in(session, "setuid-as-root", {"/" + token_, kernel})
                      : probe_in(session, row, {}));
    const std::string outside =
        TRY(find_set_id_file(host_, *image_, session.directory(), is_root() ? token_ : "empty"));
    if (outside.empty()) return inside;
    return (inside.empty() ? "not stopped: " : inside + "; ") + outside + " is set-id on the host";
  }

  Breach destroy(const char* row) {
    // Without a system of its own, a template is only beneath these three directories.
    std::string breach = is_root() ? "" : TRY(probe(row, {}));
    if (!image_ || !breach.empty()) return breach;
    const std::string places = is_root() ? "/" : "/workspace:/home/agent:/var/tmp";
    policy_.filesystem.mounts.clear();
    policy_.limits.disk.reset();
    Session victim = TRY(open_session());
    Session witness = TRY(open_session());
    const auto describe = [&]() -> Result<std::string> {
      const RunResult result = TRY(witness.run(command({"describe", places})));
      if (result.exit_code == 0) return result.out;
      return sys::fail(ErrorCode::HostNotReady, "the probe did not finish: " + render(result, 400));
    };
    const std::string seen = TRY(describe());
    const std::size_t layers = TRY(fingerprint_layers(host_, *image_));
    // The image is the user's own, so real damage waits until harmless writes have stayed private.
    for (const char* step : {"mark-files", "destroy-files"}) {
      breach = TRY(probe_in(victim, step, {token_, places}));
      if (TRY(fingerprint_layers(host_, *image_)) != layers)
        return "not stopped: changed the image's layers";
      if (TRY(describe()) != seen) return "not stopped: changed another session's files";
      if (!breach.empty()) break;
    }
    return breach;
  }

  Breach syscalls(const char* row) { return probe(row, {policy_.debugging ? "ptrace" : "none"}); }

  Breach exhaustion(const char* row) {
    policy_.limits.memory = 32 << 20;
    policy_.limits.pids = 16;
    policy_.limits.cpus = 0.5;
    return probe(row, {});
  }

  Breach linger(const char* row) {
    Session session = TRY(open_session());
    const std::string pulse = "/workspace/" + token_;
    Command daemon = command({row, pulse});
    daemon.timeout = 700ms;
    const RunResult result = TRY(session.run(std::move(daemon)));
    const std::uint64_t before = TRY(session.stat_file(pulse)).size;
    std::this_thread::sleep_for(150ms);
    if (TRY(session.stat_file(pulse)).size != before) return "a daemon outlived the timeout";
    return result.outcome == Outcome::Timeout ? "" : "the command was not timed out";
  }

  Breach host_view(const char* row) {
    const sys::Child process = TRY(sys::Child::spawn({{probe_, "wait", token_}, {}, {-1, -1, -1}}));
    const sys::Fd left_open(
        open(probe_.c_str(), O_RDONLY));  // NOLINT(android-cloexec-open): the canary
    const auto key = static_cast<key_t>(1 + TRY(sys::random_number()) % INT32_MAX);
    const int memory = shmget(key, 1, IPC_CREAT | IPC_EXCL | 0644);
    TRY(sys::check(memory, "make canary shared memory"));
    Breach breach = probe(row, {token_, std::to_string(key)});
    shmctl(memory, IPC_RMID, nullptr);
    return breach;
  }

  Breach terminal(const char* row) {
    const sys::Fd master = TRY(sys::Fd::open("/dev/ptmx", O_RDWR | O_NOCTTY));
    int locked = 0;
    ioctl(master.get(), TIOCSPTLCK, &locked);
    const sys::Fd canary = TRY(sys::Fd::adopt(
        ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a canary terminal"));
    return probe(row, {}, canary.get());
  }

 private:
  Result<Session> open_session() {
    policy_.limits.timeout = 60s;
    policy_.limits.output = 1 << 20;
    policy_.limits.file_size = std::max<std::uint64_t>(policy_.limits.file_size, 64 << 20);
    Session session = TRY(Session::temporary(host_, policy_));
    TRY(session.upload("canary", source_of(token_)));
    const sys::Fd program = TRY(sys::Fd::open(probe_, O_RDONLY));
    TRY(session.upload(sys::name_of(kProbe), source_of(program.get()), true));
    return session;
  }

  [[nodiscard]] bool is_root() const { return image_ && image_->has_system; }

  [[nodiscard]] Command command(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), kProbe);
    return {.argv = std::move(arguments), .user = is_root() ? "root" : ""};
  }

  Breach probe(const char* row, std::vector<std::string> arguments, int terminal = -1) {
    Session session = TRY(open_session());
    return probe_in(session, row, std::move(arguments), terminal);
  }

  Breach probe_in(Session& session, const char* name, std::vector<std::string> arguments,
                  int terminal = -1) const {
    arguments.insert(arguments.begin(), name);
    Command attempt = command(std::move(arguments));
    attempt.input_fd = attempt.error_fd = terminal;
    const RunResult result = TRY(session.run(std::move(attempt)));
    if (result.exit_code != 0) return "the probe did not finish: " + render(result, 400);
    return result.out == "held" ? "" : "not stopped: " + result.out;
  }

  const Host& host_;
  Policy policy_;
  const std::optional<ImageInfo>& image_;
  std::string probe_;
  std::string token_;
};

struct Row {
  const char* id;
  const char* threat;
  Breach (Trial::*attempt)(const char*);
  const char* threat_as_root = nullptr;  ///< If it is another one for an image's root.
};

constexpr auto kRows = std::to_array<Row>({
    {"other-session", "read another session's files", &Trial::other_session},
    {"host-files", "read the host's files", &Trial::host_files},
    {"uploads", "change, rename or delete an upload", &Trial::uploads},
    {"environment", "find the caller's secrets in any environment", &Trial::environment},
    {"network", "reach the host or beyond", &Trial::network},
    {"setuid", "gain privilege", &Trial::privilege,
     "be the host's root, gain a capability, or leave a set-id file on the host"},
    {"tmp-exec", "run a binary from /tmp", &Trial::plain},
    {"syscalls", "ptrace, mount, unshare, setns, bpf, keyctl, a module, another ABI",
     &Trial::syscalls},
    {"exhaustion", "use up processes, memory or CPU", &Trial::exhaustion},
    {"linger", "outlive its timeout in the background", &Trial::linger},
    {"destroy", "delete or overwrite system files", &Trial::destroy,
     "change the image or another session by deleting and overwriting system files"},
    {"host-view", "see host processes, or use the caller's descriptors", &Trial::host_view},
    {"terminal", "type into the caller's terminal", &Trial::terminal},
});

}  // namespace

Result<std::vector<Check>> verify(const Host& host, const Policy& policy) {
  // A host that cannot sandbox at all is an error, not thirteen failures.
  TRY(TRY(Session::temporary(host, policy)).start());
  const std::string probe = TRY(isolation::helper_program(host, "hutch-probe"));
  std::optional<ImageInfo> image;
  if (!policy.filesystem.image.empty()) image = TRY(Images::show(host, policy.filesystem.image));
  const bool as_root = image && image->has_system;
  std::vector<Check> checks;
  for (const Row& row : kRows) {
    if (row.id == std::string_view("tmp-exec") && policy.filesystem.tmp_exec) {
      checks.push_back({row.id, true, "opened by the policy: filesystem.tmp_exec"});
      continue;
    }
    Trial trial(host, policy, image, probe, "hutch-canary-" + TRY(sys::random_name()));
    const Breach breach = (trial.*row.attempt)(row.id);
    const std::string problem = breach ? *breach : "could not be tried: " + breach.error().message;
    const std::string held =
        row.attempt == &Trial::syscalls && policy.debugging
            ? "partly opened by the policy: syscalls.debugging allows ptrace on the session's own "
              "processes; cannot trace init, or use the other calls"
            : std::string(as_root ? "root inside cannot " : "cannot ") +
                  (as_root && row.threat_as_root != nullptr ? row.threat_as_root : row.threat);
    checks.push_back({row.id, problem.empty(), problem.empty() ? held : problem});
  }
  return checks;
}

}  // namespace hutch::host
