#pragma once

#include "base/wire/codec.hpp"

/// What a running sandbox is asked, and what it answers.
namespace hutch::wire {

/// Runs a command. The socket for the reply becomes its channel: `Order`s go in, `Report`s come
/// out, and closing it kills the command.
struct Start {
  /// The descriptors that come with it. The last kind repeats: the `tasks` file of each v1 cgroup,
  /// or one v2 cgroup's directory and then its `cgroup.procs` to write to.
  enum Slot : std::uint8_t { kChannel, kStdin, kStdout, kStderr, kMembers, kPidsMax, kEntry };

  std::string program;  ///< An absolute path that commands cannot write to.
  std::vector<std::string> argv;
  std::vector<std::string> environment;
  std::string cwd;
  std::optional<std::chrono::milliseconds> timeout;
  std::uint64_t file_size = 0;
  std::optional<std::vector<std::string>> executables;  ///< If set, nothing else can be run.
  std::string cgroup;                                   ///< Its name, which is unique.
  bool unified = false;
  bool terminal = false;
  bool keep_leftovers = false;

  /// How long processes get after the main one has ended, so that a trailing `tee` can finish.
  std::chrono::milliseconds drain_time{100};
  WIRE_FIELDS(program, argv, environment, cwd, timeout, file_size, executables, cgroup, unified,
              terminal, keep_leftovers, drain_time)
};

/// Asks for a TCP socket in the sandbox's network, which comes with `Done`.
struct OpenSocket {
  bool ipv6 = false;
  WIRE_FIELDS(ipv6)
};

/// The most CPU that init may use, in thousandths of a core. It gets no reply.
struct SetShare {
  std::uint32_t millicores = 0;
  WIRE_FIELDS(millicores)
};

/// Freezes every command, and is answered with `Done`. The pause lasts while the reply's socket is
/// open. Init closes its end when it is asked for a command or a socket, or to send a signal.
struct Pause {
  /// `kState` is the freezer's control file. `kEntry` is the `cgroup.procs` of a v1 freezer, and is
  /// left out if the commands are in the freezer already.
  enum Slot : std::uint8_t { kChannel, kState, kEntry };

  std::string frozen;  ///< These two are what to write to the control file.
  std::string thawed;
  std::vector<std::string> untimed;  ///< The cgroups of commands whose timeouts stand still.
  WIRE_FIELDS(frozen, thawed, untimed)
};

inline sys::Failure too_old() {
  return sys::fail(ErrorCode::SessionBusy,
                   "the sandbox was started by an earlier release of hutch, which cannot do this",
                   "Stop the session. The next command starts it with this release.");
}

/// New kinds go at the end. See `session::kKeeperVersion`.
using Request = std::variant<Start, OpenSocket, SetShare, Pause>;

/// Takes one of the variant `Requests`. A kind that a later release added is answered with an
/// error, and then this gives nothing.
template <class Requests>
Result<std::optional<Received<Requests>>> receive_request(const sys::Socket& socket) {
  std::optional<sys::Packet> packet = TRY(socket.receive());
  if (!packet) return sys::fail_errno("receive a request", {}, EPIPE);
  const auto kind = TRY(decode<std::uint32_t>(packet->bytes.substr(0, sizeof(std::uint32_t))));
  if (kind < std::variant_size_v<Requests> || packet->fds.empty())
    return Received<Requests>{TRY(decode<Requests>(packet->bytes)), std::move(packet->fds)};
  (void)reply<Done>(sys::Socket(std::move(packet->fds[0])), too_old());
  return std::nullopt;
}

struct Order {
  enum class Kind : std::uint8_t {
    Signal,
    Cancel,
    Report,
    Resize,  ///< Only for a terminal that the host cannot reach, so init never gets it.
  };

  Kind kind = Kind::Signal;
  std::int32_t signal = 0;
  std::uint16_t rows = 0;
  std::uint16_t columns = 0;
  WIRE_FIELDS(kind, signal, rows, columns)
};

/// Something that a command did, however many times.
struct Observation {
  enum class Kind : std::uint8_t {
    Syscall,  ///< `number` is the call, and `target` is empty or names another ABI.
    Resolve,
    Connect,
    Family,  ///< `number` is the socket family.
    Proxy,
    Run,  ///< For these three, `number` is the errno, or 0.
    Write,
    Read,
    FileSize,
  };

  Kind kind = Kind::Syscall;
  std::string target;
  std::int32_t number = 0;
  std::uint64_t count = 1;
  std::chrono::microseconds at{0};
  WIRE_FIELDS(kind, target, number, count, at)
};

inline constexpr std::size_t kMaxObservationsOfAKind = 100;
inline constexpr std::size_t kMaxTarget = 300;

struct Report {
  enum class State : std::uint8_t {
    Running,    ///< The answer to `Order::Kind::Report`.
    Lingering,  ///< The main process has ended, and others are kept. Another report follows.
    Ended,
    TimedOut,
    Cancelled,
    NotStarted,  ///< `status` is the errno of `failed_step`.
  };
  enum class Step : std::uint8_t { Prepare, Cgroup, Directory, Execute };

  State state = State::Ended;
  Step failed_step = Step::Prepare;
  std::int32_t status = 0;  ///< As from wait(2).
  bool main_denied = false;
  std::uint32_t leftovers = 0;
  std::chrono::microseconds cpu{0};       ///< By wait4(2), for where no cgroup counts it.
  std::uint64_t peak_memory = 0;          ///< Likewise.
  std::vector<Observation> observations;  ///< Since the last report.
  std::uint64_t unlisted = 0;             ///< How many more there were, past the cap.
  std::int32_t pid = 0;  ///< Of the main process, even after its end. It is 0 if none started.
  WIRE_FIELDS(state, failed_step, status, main_denied, leftovers, cpu, peak_memory, observations,
              unlisted, pid)
};

}  // namespace hutch::wire
