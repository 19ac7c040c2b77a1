#include "isolation/namespaces/sandbox.hpp"

#include <sys/socket.h>

#include <csignal>

#include "base/sys/text.hpp"
#include "isolation/namespaces/cores.hpp"
#include "isolation/namespaces/host.hpp"
#include "isolation/namespaces/identity.hpp"

namespace hutch::sandbox {
namespace {

constexpr const char* kInit = "hutch-init";

}  // namespace

Result<std::unique_ptr<Sandbox>> Sandbox::begin(const Host& host) {
  TRY(check_kernel());
  std::unique_ptr<Sandbox> sandbox(new Sandbox);
  sandbox->place_ = TRY(cgroup::locate());
  sandbox->unified_ = sandbox->place_.unified;
  sandbox->pool_ = pool_of(host);
  TRY(sandbox->spawn_launcher(host));
  return sandbox;
}

Result<> Sandbox::spawn_launcher(const Host& host) {
  auto [ours, theirs] = TRY(sys::Socket::pair());
  sys::Child::Options options{.fds = {-1, -1, -1, theirs.get()}};
  sys::Pipe errors;
  if (place_.needs_scope()) {
    errors = TRY(sys::Pipe::make());
    options.argv = TRY(cgroup::scope_command(pool_));
    options.environment = {"XDG_RUNTIME_DIR=/run/user/" + std::to_string(geteuid())};
    options.fds[STDERR_FILENO] = errors.writer.get();
  }
  options.argv.push_back(TRY(helper_program(host, kInit)));
  launcher_ = TRY(sys::Child::spawn(options));
  send_to_other_cores(launcher_.pid());
  launcher_errors_ = std::move(errors.reader);
  control_ = std::move(ours);
  return {};
}

Result<> Sandbox::finish(const Blueprint& blueprint) {
  TRY(make_unified_group(blueprint.user));
  std::vector<int> birthplace;
  if (group_.init()) birthplace.push_back(group_.init().fd().get());
  const Result<sys::Socket> answer = wire::request(control_, wire::Fork{}, std::move(birthplace));

  // Meanwhile init forks. Whatever fails here, its child is this process's to reap.
  std::vector<int> fds;
  const Result<wire::Plan> plan = make_v1_group(blueprint.user).and_then([&] {
    return compile(blueprint, group_.work(), unified_, fds);
  });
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
  return launch(*plan, fds, blueprint);
}

/// Under v1 the group has to exist only before init mounts it.
Result<> Sandbox::make_v1_group(sys::Owner user) {
  if (unified_) return {};
  const Result<> made = group_.create(std::move(place_), pool_, user.uid);
  return made ? made : cgroup::explain(made.error(), unified_);
}

/// Under v2 the group has to exist before PID 1 does.
Result<> Sandbox::make_unified_group(sys::Owner user) {
  if (!unified_) return {};
  const bool scoped = place_.needs_scope();
  if (scoped) TRY(await_namespaces());
  Result<> made = scoped ? group_.adopt_scope(launcher_.pid())
                         : group_.create(std::move(place_), pool_, user.uid);
  // systemd switches off controllers that it has no use for, until a child passes them on. It may
  // have done so since the place was chosen.
  constexpr int kAttempts = 3;
  for (int attempt = 1; !made && !scoped && attempt < kAttempts; ++attempt) {
    group_.remove();
    cgroup::Place place = TRY(cgroup::locate());
    if (!place.unified || place.needs_scope()) break;
    made = group_.create(std::move(place), pool_, user.uid);
  }
  return made ? made : cgroup::explain(made.error(), unified_);
}

Result<> Sandbox::await_namespaces() {
  if (std::exchange(unshared_, true)) return {};
  const auto unshared = wire::receive_reply<wire::Unshared>(control_, kInit);
  if (unshared && unshared->message.version == wire::kVersion) return {};
  if (unshared)
    return sys::fail(ErrorCode::HostNotReady, "hutch-init is from another release of hutch");
  if (unshared.error().system_error == EPIPE && launcher_errors_) {
    const std::string said = sys::read_all(launcher_errors_.get(), {}).value_or("");
    return cgroup::explain({.message = "systemd-run failed: " + sys::printable(sys::trim(said))},
                           true);
  }
  return sys::Failure(diagnose(unshared.error()));
}

Result<> Sandbox::launch(const wire::Plan& plan, const std::vector<int>& fds,
                         const Blueprint& blueprint) {
  TRY(map_user(init_.pid(), {wire::kUserId, wire::kUserId}, blueprint.user).map_error(diagnose));
  TRY(control_.send(wire::encode(plan), fds));

  // Meanwhile init builds the root. No command starts before all of this has worked.
  Result<cgroup::Leaf> leaf = set_limits(blueprint.policy.limits).and_then([&] {
    return cgroup::Leaf::create(group_.work(), unified_, blueprint.user.uid);
  });

  if (!leaf) return cgroup::explain(leaf.error(), unified_);
  auto [ready, shared] = TRY(wire::receive_reply<wire::Ready>(control_, kInit).map_error(diagnose));
  if (shared.size() != (plan.proxy_port != 0 ? 2U : 1U)) {
    return sys::fail(ErrorCode::SandboxFailed, "hutch-init did not finish starting");
  }

  TRY(assign_cores(init_.pid(), blueprint.policy));
  launcher_.wait();
  if (plan.proxy_port != 0) proxy_listener_ = std::move(shared[1]);
  return share_access(blueprint.user, std::move(shared[0]), *std::move(leaf));
}

Result<> Sandbox::share_access(sys::Owner user, sys::Fd root, cgroup::Leaf leaf) {
  Access::Description description{user, unified_};
  std::vector<sys::Fd> fds;
  fds.push_back(TRY(control_.fd().duplicate()));
  fds.push_back(TRY(init_.pidfd().duplicate()));
  fds.push_back(std::move(root));
  for (const cgroup::Node& node : group_.work()) {
    description.controllers.push_back(node.controllers);
    fds.push_back(TRY(node.dir.fd().duplicate()));
  }
  access_ = TRY(Access::make(std::move(description), std::move(fds)));
  leaf.rebase(access_->cgroups());
  access_->keep_leaf(std::move(leaf));
  return {};
}

Result<> Sandbox::set_limits(const Limits& limits) const {
  return cgroup::apply({limits.memory, limits.pids, limits.cpus}, group_.work(), unified_);
}

// When PID 1 dies the kernel kills the rest of its namespace, and the group waits for that.
Sandbox::~Sandbox() {
  const sys::Child init = kill();
  if (access_) access_->drop_leaves();
  group_.remove();
}

sys::Child Sandbox::kill() {
  if (init_ && access_ && access_->is_alive()) send_to_other_cores(init_.pid());
  if (init_) sys::signal_pidfd(init_.pidfd(), SIGKILL);
  return std::move(init_);
}

}  // namespace hutch::sandbox
