#pragma once

#include "base/wire/codec.hpp"
#include "hutch/session.hpp"

namespace hutch {

inline auto wire_fields(Blocked& value) {
  return std::tie(value.layer, value.action, value.target, value.count, value.hint);
}
inline auto wire_fields(RunResult& value) {
  return std::tie(value.outcome, value.exit_code, value.signal, value.truncated, value.leftovers,
                  value.duration, value.usage.cpu, value.usage.peak_memory, value.blocked,
                  value.hints);
}
inline auto wire_fields(JobQuery& value) {
  return std::tie(value.out_from, value.err_from, value.patience, value.until_end, value.reader);
}
inline auto wire_fields(JobState& value) {
  return std::tie(value.id, value.command, value.out, value.err, value.out_end, value.err_end,
                  value.result, value.pid, value.main_exit_code, value.note);
}

}  // namespace hutch

/// What a sandbox's keeper is asked. Each request names the type of its reply.
namespace hutch::session {

inline constexpr const char* kKeeperSocket = "socket";
inline constexpr const char* kOwnerLock = "owner.lock";

/// It exists while the keeper has the sandbox paused. So a client can tell without asking.
inline constexpr const char* kPausedMark = "paused";

/// A keeper and its init outlive an upgrade. A client goes on using them if they have its version,
/// and otherwise restarts the sandbox, which ends its jobs. So avoid raising the version:
///
/// - Adding a request at the end of `KeeperRequest` or `wire::Request` does not raise it. An older
///   process answers that request with `wire::too_old()`, and serves all others as before.
/// - Raise it if an existing message, reply or handover changes its encoding, its meaning or its
///   place. The same goes for hutch-enter's arguments, and for a file that the keeper reads.
/// - `Join`, `Leave` and `Stop` keep their encodings and their places in every version.
inline constexpr std::uint32_t kKeeperVersion = 0x6b000005;

/// How long a running keeper may take to answer, or to stop.
inline constexpr std::chrono::seconds kKeeperPatience{10};

/// It comes with the descriptors of `guest`.
struct Welcome {
  std::uint32_t version = kKeeperVersion;
  std::string guest;
  WIRE_FIELDS(version, guest)
};

/// The sandbox stays up while the connection does. It comes with the member's `CommandTable`.
struct Join {
  using Reply = Welcome;
};

/// These two get no reply. Their socket closes, after the sandbox has gone if it is going.
struct Leave {
  using Reply = wire::Done;
};

struct Stop {
  using Reply = wire::Done;
};

struct StayUp {
  using Reply = wire::Done;
};

/// The policy has been narrowed.
struct Refresh {
  using Reply = wire::Done;
};

/// What the proxy has refused since a time on the monotonic clock.
struct ListDenials {
  using Reply = std::vector<Blocked>;
  std::chrono::nanoseconds since{0};
  WIRE_FIELDS(since)
};

/// Makes a running command a job.
struct Adopt {
  using Reply = std::uint64_t;
  std::string execution;
  std::string label;
  std::uint64_t record = 0;  ///< Of its start, in the audit log.
  std::string note;
  std::string reader;
  WIRE_FIELDS(execution, label, record, note, reader)
};

struct ListJobs {
  using Reply = std::vector<JobState>;
};

struct ReadJob {
  using Reply = JobState;
  std::uint64_t job = 0;
  JobQuery query;
  WIRE_FIELDS(job, query)
};

struct WriteJob {
  using Reply = wire::Done;
  std::uint64_t job = 0;
  std::string input;
  bool close = false;
  WIRE_FIELDS(job, input, close)
};

struct SignalJob {
  using Reply = wire::Done;
  std::uint64_t job = 0;
  std::int32_t signal = 0;
  WIRE_FIELDS(job, signal)
};

struct ResizeJob {
  using Reply = wire::Done;
  std::uint64_t job = 0;
  TerminalSize size;
  WIRE_FIELDS(job, size.rows, size.columns)
};

inline constexpr std::size_t kMaxContexts = 16;

inline sys::Failure too_many_contexts() {
  return sys::fail(ErrorCode::SessionBusy, "the session has 16 interpreters running already",
                   "Use one of them, or end one with restart_python.");
}

/// It comes with the descriptors of `execution`, which is empty if the client is to start one.
struct Loan {
  bool is_busy = false;
  std::string execution;
  WIRE_FIELDS(is_busy, execution)
};

/// Takes a named interpreter for one cell. The loan lasts while the reply's socket is open.
struct BorrowContext {
  using Reply = Loan;
  std::string name;
  std::string bounds;  ///< An interpreter that was started with others is ended.
  std::chrono::milliseconds linger{0};
  WIRE_FIELDS(name, bounds, linger)
};

/// Ends a loan, on the loan's own socket. It hands over an interpreter that the client started.
struct ReturnContext {
  std::string execution;
  WIRE_FIELDS(execution)
};

struct EndContext {
  using Reply = wire::Done;
  std::string name;
  WIRE_FIELDS(name)
};

/// Tells the keeper of a draft what ID the session is about to get.
struct TakeId {
  using Reply = wire::Done;
  std::string id;
  WIRE_FIELDS(id)
};

struct Description {
  bool paused = false;
  bool stays_up = false;
  std::uint64_t memory = 0;
  std::chrono::microseconds cpu{0};
  std::uint64_t processes = 0;
  std::uint64_t commands = 0;
  std::uint64_t jobs = 0;
  std::uint64_t interpreters = 0;
  WIRE_FIELDS(paused, stays_up, memory, cpu, processes, commands, jobs, interpreters)
};

/// These three can be asked without joining.
struct Describe {
  using Reply = Description;
};

struct SetPaused {
  using Reply = wire::Done;
  bool paused = false;
  WIRE_FIELDS(paused)
};

struct SetGrace {
  using Reply = wire::Done;
  std::chrono::milliseconds grace{0};
  WIRE_FIELDS(grace)
};

using KeeperRequest = std::variant<Join, Leave, Stop, StayUp, Refresh, ListDenials, Adopt, ListJobs,
                                   ReadJob, WriteJob, SignalJob, ResizeJob, BorrowContext,
                                   EndContext, TakeId, Describe, SetPaused, SetGrace>;

template <class Request>
Result<wire::Received<typename Request::Reply>> ask(
    const sys::Socket& keeper, const Request& request, std::vector<int> fds = {},
    std::chrono::milliseconds patience = wire::kReplyPatience) {
  const sys::Socket answer = TRY(wire::request(keeper, KeeperRequest(request), std::move(fds)));
  return wire::receive_reply<typename Request::Reply>(answer, "the session's keeper", patience);
}

}  // namespace hutch::session
