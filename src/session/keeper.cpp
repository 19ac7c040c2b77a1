#include "session/keeper.hpp"

#include <fcntl.h>

#include "base/sys/lock.hpp"
#include "base/wire/messages.hpp"
#include "isolation/backends/backends.hpp"
#include "session/blueprint.hpp"

namespace hutch::session {
namespace {

/// Whether a request needs the sandbox's processes to run.
template <class Request>
bool wakes_sandbox(const Request& request) {
  if constexpr (std::is_same_v<Request, ReadJob>) {
    // A named reader follows a job for as long as it runs, so it would undo every pause.
    return request.query.patience.count() > 0 && request.query.reader.empty();
  } else {
    return std::is_same_v<Request, Adopt> || std::is_same_v<Request, WriteJob> ||
           std::is_same_v<Request, SignalJob> || std::is_same_v<Request, ResizeJob> ||
           std::is_same_v<Request, BorrowContext>;
  }
}

}  // namespace

Result<sys::Local<Keeper>> Keeper::start(std::shared_ptr<Store> store,
                                         sys::Local<isolation::Machine> begun) {
  using Check = rootfs::Prepared::Check;
  sys::Local<Keeper> keeper(new Keeper(store));
  Result<> started = keeper->start_sandbox(std::move(begun), Check::Later);
  if (keeper->root_ && keeper->root_->is_stale()) {
    // No command has run on that root, so the sandbox is thrown away and made again.
    keeper = sys::Local<Keeper>(new Keeper(std::move(store)));
    started = keeper->start_sandbox({}, Check::Now);
  }
  TRY(started);
  return keeper;
}

Result<> Keeper::start_sandbox(sys::Local<isolation::Machine> begun,
                               rootfs::Prepared::Check check) {
  Store& own = *store_;
  machine_ = begun ? std::move(begun) : TRY(isolation::begin_machine(own.host()));
  disk::Volume volume = TRY(own.volume());
  const Lender lend = [&](const std::string& path, std::string_view content) -> Result<> {
    if (!placeholders_) placeholders_.emplace(TRY(Scratch::make(own.home())));
    return placeholders_->lend(path, content);
  };
  isolation::Blueprint blueprint = TRY(draw_blueprint(own, volume, lend));
  // Only a volume with a hard cap has anything that must stay open.
  if (volume.is_hard()) volume_.emplace(std::move(volume));
  if (!blueprint.root_inside) {
    add_root(blueprint, root_.emplace(TRY(rootfs::Prepared::open(
                            TRY(own.home().roots()), blueprint.policy.filesystem, check))));
  }
  if (!blueprint.policy.network.empty()) {
    blueprint.trusted_authorities = TRY(proxy_.emplace(own).start(blueprint.policy));
  }
  machine_ = isolation::fit_machine(std::move(machine_), own.host(), blueprint.policy);
  guest_ = TRY(machine_->start(blueprint));
  if (proxy_) TRY(proxy_->listen(machine_->take_proxy_listener()));
  jobs_.emplace(own, guest_, [this](sys::Instant since) { return denials_since(since); });
  contexts_.emplace(own, guest_);
  if (const Limits& limits = blueprint.policy.limits;
      machine_->may_run_unasked() && limits.disk &&
      limits.disk_enforcement == DiskEnforcement::Watchdog)
    watchdog_.emplace(own, limits);
  state_ = State::Running;
  return {};
}

Keeper::~Keeper() {
  if (is_paused()) thaw();
  contexts_.reset();
  jobs_.reset();
  if (machine_) machine_->stop();
}

std::vector<sys::Socket> Keeper::serve(sys::Socket first_member, const sys::Socket& listener) {
  enum Source { kDeath, kListener, kProxy, kWaking, kMembers };
  members_.push_back({std::move(first_member), true});
  std::vector<pollfd> waits;
  while (state_ == State::Running) {
    waits = {{guest_->death(), POLLIN, 0},
             {listener.get(), POLLIN, 0},
             {proxy_ ? proxy_->descriptor() : -1, POLLIN, 0},
             {machine_->waking(), POLLIN, 0}};
    for (const Member& member : members_) waits.push_back({member.socket.get(), POLLIN, 0});
    const std::size_t first_job = waits.size();
    sys::Instant deadline = jobs_->add_waits(waits);
    const std::size_t first_context = waits.size();
    deadline = std::min(deadline, contexts_->add_waits(waits));
    if (watchdog_) deadline = std::min(deadline, watchdog_->deadline());
    // A disk watchdog would otherwise measure the frozen commands' files many times a second.
    if (is_paused()) deadline = std::max(deadline, sys::Clock::now() + std::chrono::seconds(1));
    deadline = std::min(deadline, wanted_until());
    const bool failed =
        poll(waits.data(), waits.size(), sys::poll_timeout(deadline)) < 0 && errno != EINTR;
    if (failed || waits[kDeath].revents != 0) state_ = State::Stopping;
    if (watchdog_ && watchdog_->finds_defiance()) state_ = State::Stopping;

    if (waits[kWaking].revents != 0) resume();
    if (waits[kProxy].revents != 0) proxy_->answer();
    jobs_->advance(std::span(waits).subspan(first_job));
    contexts_->advance(std::span(waits).subspan(first_context));
    stop_if_unwanted();
    std::size_t index = kMembers;
    const sys::Instant left_before = last_left_;
    for (Member& member : members_) {
      if (waits[index++].revents != 0) take_request(member);
    }
    members_.remove_if([](const Member& member) { return !member.socket; });
    if (last_left_ != left_before && state_ == State::Running) machine_->sweep(jobs_->names());
    if (waits[kListener].revents != 0) {
      if (Result<sys::Socket> client = listener.accept()) members_.push_back({*std::move(client)});
    }
  }
  members_.clear();
  return std::move(waiting_);
}

sys::Instant Keeper::wanted_until() const {
  if (stays_up_ || std::ranges::any_of(members_, &Member::joined)) return sys::kNever;
  std::chrono::milliseconds linger = contexts_->linger();
  if (had_work_) linger = std::max(linger, grace_);
  return last_left_ + std::min<std::chrono::milliseconds>(linger, std::chrono::days(365));
}

void Keeper::stop_if_unwanted() {
  if (wanted_until() <= sys::Clock::now()) state_ = State::Stopping;
}

void Keeper::remove(Member& member) {
  if (member.joined) {
    last_left_ = sys::Clock::now();
    // A job that has ended counts too, because its result may not have been read yet.
    had_work_ = is_paused() || contexts_->size() > 0 || !jobs_->list().empty();
  }
  member = {};
  stop_if_unwanted();
}

// Init kills a command when its client's end of the channel closes.
void Keeper::drop_dead(Member& member) {
  for (const std::uint64_t record : member.commands.records()) record_cancelled(*store_, record);
  remove(member);
}

Result<> Keeper::welcome(Member& member, const sys::Socket& asker, std::span<const sys::Fd> fds) {
  if (!fds.empty()) member.commands = TRY(CommandTable::open(fds[0]));
  const isolation::Handover shared = TRY(guest_->share());
  member.joined = true;
  (void)wire::reply<Welcome>(asker, Welcome{.guest = shared.state}, shared.numbers());
  return {};
}

void Keeper::take_request(Member& member) {
  auto known = wire::receive_request<KeeperRequest>(member.socket);
  if (known && !*known) return;
  if (!known || (*known)->fds.empty()) return drop_dead(member);
  std::optional<wire::Received<KeeperRequest>>& received = *known;
  sys::Socket asker(std::move(received->fds[0]));
  const std::span<sys::Fd> fds = std::span(received->fds).subspan(1);
  std::visit(
      [&]<class Request>(const Request& request) {
        if (wakes_sandbox(request)) resume();
        if constexpr (std::is_same_v<Request, Leave> || std::is_same_v<Request, Stop>) {
          remove(member);
          if (std::is_same_v<Request, Stop>) state_ = State::Stopping;
          if (state_ == State::Stopping) waiting_.push_back(std::move(asker));
        } else if (state_ != State::Running) {
          // The asker hears that the keeper has gone.
        } else if constexpr (std::is_same_v<Request, Join>) {
          if (const Result<> joined = welcome(member, asker, fds); !joined)
            (void)wire::reply<Welcome>(asker, sys::Failure(joined.error()));
        } else if constexpr (std::is_same_v<Request, Adopt>) {
          (void)wire::reply(asker, jobs_->adopt(request, fds));
        } else if constexpr (std::is_same_v<Request, ReadJob>) {
          jobs_->read(request, std::move(asker));
        } else if constexpr (std::is_same_v<Request, BorrowContext>) {
          contexts_->lend(request, std::move(asker));
        } else {
          (void)wire::reply(asker, handle(request));
        }
      },
      received->message);
}

Result<wire::Done> Keeper::handle(const StayUp& /*request*/) {
  if (!std::exchange(stays_up_, true))
    TRY(store_->record(audit::SessionEvent{audit::SessionEvent::Action::Started}));
  return {};
}

Result<wire::Done> Keeper::handle(const Refresh& /*request*/) {
  const auto rules = TRY(store_->rules());
  if (proxy_ && proxy_->descriptor() >= 0)
    TRY(proxy_->set_rules(rules->policy(), kKeeperPatience / 2));
  TRY(machine_->set_limits(rules->policy().limits));
  return {};
}

Result<wire::Done> Keeper::handle(const EndContext& request) {
  contexts_->end(request.name);
  return {};
}

Result<wire::Done> Keeper::handle(const TakeId& request) {
  TRY(store_->take_id(request.id));
  return {};
}

Result<Description> Keeper::handle(const Describe& /*request*/) {
  const isolation::Consumption used = TRY(machine_->consumption());
  std::uint64_t commands = 0;
  for (const Member& member : members_) commands += member.commands.records().size();
  return Description{.paused = is_paused(),
                     .stays_up = stays_up_,
                     .memory = used.memory,
                     .cpu = used.cpu,
                     .processes = used.processes,
                     .commands = commands,
                     .jobs = jobs_->names().size(),
                     .interpreters = contexts_->size()};
}

Result<wire::Done> Keeper::handle(const SetGrace& request) {
  grace_ = request.grace;
  return {};
}

Result<wire::Done> Keeper::handle(const SetPaused& request) {
  // The sandbox may have woken since this turn of the loop began.
  if (!request.paused || sys::wait_readable(machine_->waking(), {})) resume();
  if (request.paused && !is_paused()) TRY(pause());
  return {};
}

Result<> Keeper::pause() {
  TRY(store_->dir().open_file(kPausedMark, O_WRONLY | O_CREAT));
  const Result<> paused = machine_->pause(jobs_->names()).and_then([&]() -> Result<> {
    TRY(store_->record(audit::SessionEvent{audit::SessionEvent::Action::Paused}));
    return {};
  });
  if (!paused) thaw();
  return paused;
}

// The sandbox may be running again already, so a log that takes no record cannot prevent that.
void Keeper::resume() {
  if (!is_paused()) return;
  (void)store_->record(audit::SessionEvent{audit::SessionEvent::Action::Resumed});
  thaw();
}

void Keeper::thaw() {
  machine_->resume();
  (void)store_->dir().remove_file(kPausedMark);
}

Result<std::vector<Blocked>> Keeper::handle(const ListDenials& request) {
  return denials_since(sys::Instant(request.since));
}

std::vector<Blocked> Keeper::denials_since(sys::Instant since) const {
  return proxy_ ? proxy_->denials_since(since) : std::vector<Blocked>();
}

Result<> keep_session(const Host& host, const std::string& id, sys::Socket first_member) {
  std::vector<sys::Socket> waiting;
  const Result<> kept = [&]() -> Result<> {
    // Init makes its namespaces meanwhile. If this fails, the start tries again and says why.
    sys::Local<isolation::Machine> begun = isolation::begin_machine(host).value_or(nullptr);
    const std::shared_ptr<Store> store = TRY(Store::open_for_keeper(host, id));
    const sys::Fd file = TRY(store->dir().open_file(kOwnerLock, O_RDWR | O_CREAT));
    // If another has it, the client finds that one, or tries again.
    const Result<sys::FileLock> ownership = sys::FileLock::take(file, LOCK_EX | LOCK_NB, id);
    if (!ownership) return {};
    // A keeper that was killed may have left these.
    for (const char* name : {kKeeperSocket, kPausedMark}) (void)store->dir().remove_file(name);
    sys::Socket listener = TRY(sys::Socket::listen(store->dir(), kKeeperSocket));
    Result<sys::Local<Keeper>> keeper = Keeper::start(store, std::move(begun));
    if (keeper) waiting = (*keeper)->serve(std::move(first_member), listener);
    (void)store->dir().remove_file(kKeeperSocket);
    listener = {};
    TRY(std::move(keeper));
    return {};
  }();
  if (!kept) {
    auto join = TRY(wire::receive<KeeperRequest>(first_member, "the client"));
    if (!join.fds.empty())
      TRY(wire::reply<wire::Done>(sys::Socket(std::move(join.fds[0])), sys::Failure(kept.error())));
  }
  return kept;
}

}  // namespace hutch::session
