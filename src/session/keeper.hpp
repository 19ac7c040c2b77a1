#pragma once

#include "isolation/machine.hpp"
#include "session/command_table.hpp"
#include "session/contexts.hpp"
#include "session/jobs.hpp"
#include "session/proxy.hpp"
#include "session/watchdog.hpp"

namespace hutch::session {

/// The owner of a session's running sandbox, with its jobs, named interpreters and proxy. For a
/// kept session it is the process hutch-keeper; for a temporary one, part of the caller.
///
/// Commands and files do not pass through it: its members talk to init themselves.
class Keeper {
 public:
  /// `begun` may be null.
  static Result<sys::Local<Keeper>> start(std::shared_ptr<Store> store,
                                          sys::Local<isolation::Machine> begun);

  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper();

  [[nodiscard]] const std::shared_ptr<isolation::Guest>& guest() const { return guest_; }

  /// Whether it has to serve even while no member asks for anything.
  [[nodiscard]] bool has_own_work() const { return proxy_ || watchdog_; }

  /// Serves until no member is left, it is told to stop, or the sandbox dies. Gives those who are
  /// waiting to hear that the sandbox has gone.
  std::vector<sys::Socket> serve(sys::Socket first_member, const sys::Socket& listener);

 private:
  /// It only moves forward. Nothing that arrives later can keep a stopping sandbox up.
  enum class State : std::uint8_t { Starting, Running, Stopping };

  struct Member {
    sys::Socket socket;
    bool joined = false;
    CommandTable commands;
  };

  explicit Keeper(std::shared_ptr<Store> store) : store_(std::move(store)) {}
  Result<> start_sandbox(sys::Local<isolation::Machine> begun, rootfs::Prepared::Check check);
  void take_request(Member& member);
  Result<> welcome(Member& member, const sys::Socket& asker, std::span<const sys::Fd> fds);
  void drop_dead(Member& member);
  void remove(Member& member);

  /// When the sandbox is to stop, unless someone joins first.
  [[nodiscard]] sys::Instant wanted_until() const;
  void stop_if_unwanted();
  [[nodiscard]] bool is_paused() const { return machine_ && machine_->waking() >= 0; }
  Result<> pause();
  void resume();
  void thaw();
  [[nodiscard]] std::vector<Blocked> denials_since(sys::Instant since) const;

  Result<wire::Done> handle(const StayUp& request);
  Result<wire::Done> handle(const Refresh& request);
  Result<wire::Done> handle(const EndContext& request);
  Result<wire::Done> handle(const TakeId& request);
  Result<Description> handle(const Describe& request);
  Result<wire::Done> handle(const SetPaused& request);
  Result<wire::Done> handle(const SetGrace& request);
  Result<std::vector<Blocked>> handle(const ListDenials& request);
  Result<std::vector<JobState>> handle(const ListJobs& /*request*/) { return jobs_->list(); }
  Result<wire::Done> handle(const WriteJob& request) { return jobs_->write(request); }
  Result<wire::Done> handle(const SignalJob& request) { return jobs_->signal(request); }
  Result<wire::Done> handle(const ResizeJob& request) { return jobs_->resize(request); }

  // They go in the opposite order. The machine is stopped first but destroyed last, so that the
  // kernel can take it apart while a temporary session's files are removed.
  sys::Local<isolation::Machine> machine_;
  std::shared_ptr<Store> store_;
  std::optional<Scratch> placeholders_;
  std::optional<disk::Volume> volume_;
  std::optional<rootfs::Prepared> root_;
  std::optional<Proxy> proxy_;
  std::shared_ptr<isolation::Guest> guest_;
  std::optional<Jobs> jobs_;
  std::optional<Contexts> contexts_;
  std::optional<StandingWatchdog> watchdog_;
  std::list<Member> members_;
  std::vector<sys::Socket> waiting_;  ///< They close when the sandbox has gone.
  sys::Instant last_left_;
  std::chrono::milliseconds grace_{0};
  bool had_work_ = false;  ///< When the last member left.
  bool stays_up_ = false;
  State state_ = State::Starting;
};

/// The whole life of hutch-keeper. `first_member` is the client that started it.
Result<> keep_session(const Host& host, const std::string& id, sys::Socket first_member);

}  // namespace hutch::session
