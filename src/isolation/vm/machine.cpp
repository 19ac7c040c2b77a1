#include "isolation/vm/machine.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "isolation/namespaces/execution.hpp"
#include "isolation/vm/monitor.hpp"
#include "isolation/vm/plan.hpp"
#include "policy/environment.hpp"

namespace hutch::isolation::vm {
namespace {

using namespace std::chrono_literals;

Result<Boot> with_entropy(Boot boot) {
  while (boot.entropy.size() < 4) boot.entropy.push_back(TRY(sys::random_number()));
  return boot;
}

}  // namespace

Result<std::shared_ptr<isolation::Guest>> Machine::start(const Blueprint& blueprint) {
  const Policy& policy = blueprint.policy;
  limits_ = policy.limits;
  const std::string monitor = TRY(find_monitor());
  const MonitorFiles files = TRY(MonitorFiles::gather(host_, blueprint));

  // No command has run yet, so a small share of a CPU need not slow the boot down.
  Limits at_first = limits_of_monitor(limits_);
  at_first.cpus = policy::usable_cpus(policy);
  Boot boot;
  auto box = TRY(box_->start(blueprint, at_first, [&](auto /*work*/, bool /*unified*/, auto& fds) {
    return plan_monitor(blueprint, files, fds, boot);
  }));
  auto [relay, relays_end] = TRY(sys::Socket::pair());
  relay.limit_sending();
  guest_ = std::make_shared<Guest>(Link(box, std::move(relay)),
                                   std::max(limits_.file_size, limits_.tmp));
  // The request waits in the socket, so that it gets an answer however soon the relay fails.
  const sys::Socket answer = TRY(guest_->link().request(TRY(with_entropy(std::move(boot)))));
  TRY(start_relay(*box, relay_arguments(monitor, policy), std::move(relays_end)));
  TRY(await_boot(answer, policy.vm.accelerator));
  TRY(guest_->link().request(SetClock{std::chrono::system_clock::now().time_since_epoch()}));
  TRY(box_->set_limits(limits_of_monitor(limits_)));
  return guest_;
}

Result<> Machine::start_relay(namespaces::Guest& box, std::vector<std::string> arguments,
                              sys::Socket requests) {
  // The relay puts a large message in a memory file. It gives the monitor the session's own limit.
  wire::Start start{
      .program = kRelay,
      .argv = std::move(arguments),
      .cwd = "/",
      .file_size = std::max<std::uint64_t>(limits_.file_size, sys::Socket::kMaxBytes)};
  const sys::Fd nothing = TRY(sys::Fd::open("/dev/null", O_WRONLY));
  cgroup::Leaf leaf = TRY(box.take_leaf());
  relay_life_ = TRY(namespaces::request_start(box, leaf, std::move(start),
                                              {requests.get(), nothing.get(), nothing.get()}));
  // It goes with the sandbox's other cgroups.
  leaf.release();
  return {};
}

// KVM can be there and never get a kernel going, so only a deadline shows whether it works. On a
// busy host, a guest gets longer while it is still waiting for its three seconds of CPU.
void Machine::wait_for_kvm(const sys::Socket& answer) const {
  const sys::Instant began = sys::Clock::now();
  std::chrono::microseconds before{0};
  while (!sys::wait_readable(answer.get(), sys::Clock::now() + 1s)) {
    const std::chrono::microseconds used = box_->consumption().value_or(Consumption()).cpu;
    const bool is_starved = used < 3s && used - std::exchange(before, used) > 5ms;
    if (sys::since(began) >= (is_starved ? 60s : 4s)) return;
  }
}

Result<> Machine::await_boot(const sys::Socket& answer, Accelerator accelerator) const {
  const sys::Instant began = sys::Clock::now();
  if (accelerator == Accelerator::Kvm) wait_for_kvm(answer);
  const std::chrono::milliseconds patience = accelerator == Accelerator::Kvm ? 1ms : 4min;
  const auto booted = wire::receive_reply<wire::Done>(answer, "the monitor", patience);
  if (booted) return {};
  const Error& error = booted.error();
  const bool is_late = error.system_error == ETIMEDOUT;
  if (!is_late && error.system_error != EPIPE) return sys::Failure(error);
  const std::string last_words = sys::printable(sys::trim(error.hint));
  const std::string cause = is_late
                                ? " within " + std::to_string(sys::since(began) / 1s) + " seconds"
                            : last_words.empty() ? ""
                                                 : ": " + last_words;
  if (accelerator == Accelerator::Emulate) {
    return sys::fail(ErrorCode::HostNotReady, "the emulated guest did not boot" + cause,
                     "Check that QEMU is 6.2 or later, and that the kernel is a generic one.");
  }
  return sys::fail(ErrorCode::HostNotReady, "KVM did not boot a guest" + cause,
                   "Use a host on which KVM works, such as bare metal, or a cloud machine with "
                   "full nested virtualisation. Some virtual hosts have a /dev/kvm that cannot run "
                   "a stock kernel. hutch never falls back to emulation or to namespaces.");
}

// The size of a guest is fixed, and so is the limit of a monitor that is running.
Result<> Machine::set_limits(const Limits& limits) {
  if (limits.memory != limits_.memory || limits.file_size != limits_.file_size ||
      policy::usable_cpus({.limits = limits}) > policy::usable_cpus({.limits = limits_})) {
    return sys::fail(ErrorCode::SessionBusy, "a running virtual machine cannot take these limits",
                     "Stop the session. The next command starts it with them.");
  }
  Limits of_monitor = limits_of_monitor(limits_);
  of_monitor.cpus = limits.cpus;
  TRY(box_->set_limits(of_monitor));
  TRY(guest_->link().ask<wire::Done>(SetLimits{limits.pids, limits.cpus}, 4s));
  limits_.pids = limits.pids;
  return {};
}

// Only the guest can count its processes. The other figures are the host's.
Result<Consumption> Machine::consumption() const {
  Consumption used = TRY(box_->consumption());
  const Result<std::uint64_t> processes = guest_->link().ask<std::uint64_t>(CountProcesses{}, 1s);
  used.processes = std::min<std::uint64_t>(processes.value_or(0), limits_.pids);
  return used;
}

// The guest's init does the freezing, so that it can still enforce timeouts and take a cancel.
Result<> Machine::pause(std::vector<std::string> untimed) {
  sys::Socket lane = TRY(guest_->link().request(Pause{std::move(untimed)}));
  TRY(guest_->link().receive<wire::Done>(lane, 8s));
  pause_ = std::move(lane);
  guest_->link().box()->begin_pause();
  return {};
}

void Machine::resume() {
  if (!pause_) return;
  // Closing would not do: a child that this process has forked shares the socket.
  shutdown(pause_.get(), SHUT_RDWR);
  pause_ = {};
  guest_->link().box()->end_pause();
}

}  // namespace hutch::isolation::vm
