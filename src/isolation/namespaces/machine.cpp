#include "isolation/namespaces/machine.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "base/sys/ids.hpp"
#include "base/sys/text.hpp"
#include "isolation/cgroup/usage.hpp"
#include "isolation/host.hpp"
#include "isolation/identity.hpp"
#include "isolation/namespaces/cores.hpp"
#include "isolation/namespaces/diagnose.hpp"
#include "isolation/namespaces/late_close.hpp"
#include "isolation/namespaces/scope.hpp"
#include "policy/environment.hpp"

namespace hutch::isolation::namespaces {
namespace {

constexpr const char* kInit = "hutch-init";

cgroup::Bounds bounds_of(const Limits& limits) { return {limits.memory, limits.pids, limits.cpus}; }

Result<Rights> map_users(pid_t init, const Blueprint& blueprint) {
  if (!blueprint.root_inside) {
    TRY(map_user(init, {wire::kUserId, wire::kUserId}, blueprint.user));
    return Rights(blueprint.user);
  }
  TRY(sys::write_id_map(init, blueprint.root_inside->ids));
  sys::Fd space = TRY(sys::Fd::open("/proc/" + std::to_string(init) + "/ns/user", O_RDONLY));
  return Rights(blueprint.user, std::move(space), blueprint.root_inside->user);
}

}  // namespace

std::optional<cgroup::Pool> pool_of(const Host& host) {
  if (!host.total_memory && !host.total_pids) return std::nullopt;
  const std::size_t hash = std::hash<std::string>()(sys::real_path(host.home).value_or(host.home));
  return cgroup::Pool{std::to_string(hash), {host.total_memory, host.total_pids}};
}

Result<sys::Local<Machine>> Machine::begin(const Host& host) {
  TRY(check_kernel());
  sys::Local<Machine> machine(new Machine);
  const cgroup::Place place = TRY(machine->spawn_launcher(host));
  machine->place_ = cgroup::addresses_of(place.nodes);
  machine->unified_ = place.unified;
  return machine;
}

Result<cgroup::Place> Machine::open_place() const {
  return cgroup::Place{unified_, TRY(cgroup::open_all(place_))};
}

Result<cgroup::Place> Machine::spawn_launcher(const Host& host) {
  cgroup::Place place = TRY(cgroup::locate());
  const std::string init = TRY(helper_program(host, kInit));
  const sys::Fd owner =
      TRY(sys::Fd::adopt(syscall(SYS_pidfd_open, getpid(), 0), "watch the sandbox's owner"));
  auto [ours, theirs] = TRY(sys::Socket::pair());
  control_ = std::move(ours);
  if (place.needs_scope()) return launch_in_scope(init, pool_of(host), theirs.get(), owner.get());
  pool_ = pool_of(host);
  launcher_ = TRY(sys::Child::spawn({{init}, {}, {-1, -1, -1, theirs.get(), owner.get()}}));
  send_to_other_cores(launcher_.pid());
  return place;
}

Result<std::shared_ptr<isolation::Guest>> Machine::start(const Blueprint& blueprint) {
  return TRY(
      start(blueprint, blueprint.policy.limits, std::bind_front(compile, std::cref(blueprint))));
}

Result<std::shared_ptr<Guest>> Machine::start(const Blueprint& blueprint, const Limits& limits,
                                              const Planner& planner) {
  TRY(make_unified_group(blueprint.user));
  std::vector<int> birthplace;
  if (group_.init()) birthplace.push_back(group_.init().fd().get());
  const Result<sys::Socket> answer = wire::request(control_, wire::Fork{}, std::move(birthplace));

  // Meanwhile init forks. Whatever fails here, its child is this process's to reap.
  std::vector<int> fds;
  const Result<wire::Plan> plan =
      make_v1_group(blueprint.user).and_then([&] { return planner(group_.work(), unified_, fds); });
  TRY(await_namespaces());
  if (!answer) return sys::Failure(answer.error());
  const wire::Forked forked =
      TRY(wire::receive_reply<wire::Forked>(*answer, kInit).map_error([&](const Error& silence) {
        // A PID 1 that was born all the same would wait for its plan for ever.
        shutdown(control_.get(), SHUT_WR);
        const auto reason = wire::receive_reply<wire::Done>(control_, kInit);
        return diagnose(reason ? silence : reason.error());
      })).message;
  init_ = TRY(sys::Child::adopt(forked.pid));
  if (!plan) return sys::Failure(plan.error());
  if (group_.init() && !forked.in_cgroup) {
    TRY(group_.init().write_control("cgroup.procs", std::to_string(init_.pid())));
  }
  TRY(launch(*plan, fds, blueprint, limits));
  return guest_;
}

/// Under v1 the group has to exist only before init mounts it.
Result<> Machine::make_v1_group(sys::Owner user) {
  if (unified_) return {};
  const Result<> made = group_.create(TRY(open_place()), pool_, user.uid);
  return made ? made : cgroup::explain(made.error(), unified_);
}

/// Under v2 the group has to exist before PID 1 does.
Result<> Machine::make_unified_group(sys::Owner user) {
  if (!unified_) return {};
  Result<> made = group_.create(TRY(open_place()), pool_, user.uid);
  // systemd switches off controllers that it has no use for, until a child passes them on. It may
  // have done so since the place was chosen.
  constexpr int kAttempts = 3;
  for (int attempt = 1; !made && attempt < kAttempts; ++attempt) {
    group_.remove();
    cgroup::Place place = TRY(cgroup::locate());
    if (!place.unified || place.needs_scope()) break;
    made = group_.create(std::move(place), pool_, user.uid);
  }
  return made ? made : cgroup::explain(made.error(), unified_);
}

Result<> Machine::await_namespaces() {
  const auto unshared = wire::receive_reply<wire::Unshared>(control_, kInit);
  if (unshared && unshared->message.version == wire::kVersion) return {};
  if (unshared)
    return sys::fail(ErrorCode::HostNotReady, "hutch-init is from another release of hutch");
  return sys::Failure(diagnose(unshared.error()));
}

Result<> Machine::launch(const wire::Plan& plan, const std::vector<int>& fds,
                         const Blueprint& blueprint, const Limits& limits) {
  Rights rights = TRY(map_users(init_.pid(), blueprint).map_error(diagnose));
  // An overlay or a volume has to be unmounted before its files are removed.
  if (blueprint.is_for_one_command && !plan.overlay && !plan.volume) {
    mounts_ = sys::Fd::open("/proc/" + std::to_string(init_.pid()) + "/ns/mnt", O_RDONLY)
                  .value_or(sys::Fd());
  }
  TRY(control_.send(wire::encode(plan), fds));

  // Meanwhile init builds the root. No command starts before all of this has worked.
  const cgroup::Work work = TRY(describe_work(blueprint));
  Result<cgroup::Leaf> leaf =
      cgroup::apply(bounds_of(limits), group_.work(), unified_).and_then([&] {
        return cgroup::Leaf::create(work);
      });
  if (leaf && blueprint.is_for_one_command) leaf->open_early();
  group_.sweep_siblings();
  group_.settle();
  // The keeper acts on the answer. Finding it here costs the start no time.
  if (blueprint.root != nullptr) (void)blueprint.root->is_stale();

  if (!leaf) return cgroup::explain(leaf.error(), unified_);
  auto [ready, shared] = TRY(wire::receive_reply<wire::Ready>(control_, kInit).map_error(diagnose));
  if (shared.size() != (plan.proxy_port != 0 ? 2U : 1U)) {
    return sys::fail(ErrorCode::SandboxFailed, "hutch-init did not finish starting");
  }

  TRY(assign_cores(init_.pid(), blueprint.policy));
  launcher_.end();
  if (plan.proxy_port != 0) proxy_listener_ = std::move(shared[1]);
  control_.limit_sending();
  guest_ = std::make_shared<Guest>(std::move(control_), TRY(init_.pidfd().duplicate()),
                                   std::move(shared[0]), std::move(rights), work);
  init_.release();
  leaf->rebase(guest_->work());
  guest_->keep_leaf(*std::move(leaf));
  return limit_init(limits);
}

// Under v1, commands are moved to the freezer only at a pause. But only the real root may move
// another user's process. Where that would be needed, each command enters the freezer as it starts.
Result<cgroup::Work> Machine::describe_work(const Blueprint& blueprint) {
  cgroup::Work work{cgroup::addresses_of(group_.work()), unified_, blueprint.user.uid};
  const bool has_other_users = blueprint.root_inside || work.uid != geteuid();
  if (unified_ || blueprint.is_for_one_command || !has_other_users || TRY(sys::is_real_root()))
    return work;
  if (const Result<cgroup::Freezer> made = group_.v1_freezer())
    work.addresses.push_back({made->path, cgroup::kFreezer});
  return work;
}

Result<Consumption> Machine::consumption() const {
  const cgroup::Totals totals = TRY(cgroup::read_totals(guest_->work()));
  return Consumption{totals.memory, totals.cpu, totals.processes};
}

Result<cgroup::Freezer> Machine::freezer() {
  if (unified_) return cgroup::Freezer{guest_->work().addresses.front().path, true};
  return group_.v1_freezer();
}

Result<> Machine::pause(std::vector<std::string> untimed) {
  using namespace std::chrono_literals;
  const cgroup::Freezer cgroup = TRY(freezer());
  const sys::Fd state = TRY(sys::Fd::open(cgroup.control(), O_WRONLY));
  std::vector<int> fds{state.get()};
  sys::Fd entry;
  if (!unified_ && guest_->work().addresses.back().controllers != cgroup::kFreezer) {
    entry = TRY(sys::Fd::open(cgroup.path + "/cgroup.procs", O_WRONLY));
    fds.push_back(entry.get());
  }
  const wire::Request request = wire::Pause{cgroup.frozen(), cgroup.thawed(), std::move(untimed)};
  pause_ = TRY(wire::request(guest_->control(), request, std::move(fds)));
  guest_->begin_pause();
  if (const auto answer = wire::receive_reply<wire::Done>(pause_, "the sandbox", 20s); !answer) {
    resume();
    return sys::Failure(answer.error());
  }
  cgroup.wait_until_frozen(sys::Clock::now() + 1s);
  return {};
}

// Init thaws the commands too, but it may have been killed. They would then never die under v1.
void Machine::resume() {
  if (!pause_) return;
  // Closing would not do: a child that this process has forked shares the socket.
  shutdown(pause_.get(), SHUT_RDWR);
  pause_ = {};
  if (const Result<cgroup::Freezer> cgroup = freezer()) cgroup->thaw();
  guest_->end_pause();
}

Result<> Machine::set_limits(const Limits& limits) {
  TRY(cgroup::apply(bounds_of(limits), TRY(cgroup::open_all(guest_->work().addresses)), unified_));
  // It is sent whatever it is, since it may replace a lower share.
  const wire::SetShare share{policy::helper_millicores(limits)};
  return guest_->control().send(wire::encode(wire::Request(share)));
}

Result<> Machine::limit_init(const Limits& limits) const {
  // It has one thread, so it cannot use more than a core.
  const std::uint32_t millicores = policy::helper_millicores(limits);
  if (millicores >= 1000) return {};
  return guest_->control().send(wire::encode(wire::Request(wire::SetShare{millicores})));
}

// When PID 1 dies the kernel kills the rest of its namespace, and the group waits for that.
void Machine::stop() {
  if (guest_) {
    sys::signal_pidfd(guest_->init(), SIGKILL);
    guest_->drop_spares();
  }
  init_.end();
  group_.remove();
}

// Init is reaped last, because the kernel takes a while to take its mounts apart.
Machine::~Machine() {
  stop();
  siginfo_t ignored{};
  if (guest_) sys::retry([&] { return waitid(P_PIDFD, guest_->init().get(), &ignored, WEXITED); });
  if (mounts_) close_in_background(std::move(mounts_));
}

}  // namespace hutch::isolation::namespaces
