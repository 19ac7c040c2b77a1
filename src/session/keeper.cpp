#include "session/keeper.hpp"

#include <fcntl.h>

#include "base/sys/lock.hpp"
#include "session/blueprint.hpp"

namespace hutch::session {

Result<std::unique_ptr<Keeper>> Keeper::start(std::shared_ptr<Store> store,
                                              std::unique_ptr<sandbox::Sandbox> begun) {
  std::unique_ptr<Keeper> keeper(new Keeper(std::move(store)));
  Store& own = *keeper->store_;
  keeper->sandbox_ = begun ? std::move(begun) : TRY(sandbox::Sandbox::begin(own.host()));
  sandbox::Blueprint blueprint =
      TRY(draw_blueprint(own, keeper->volume_.emplace(TRY(own.volume()))));
  add_root(blueprint, keeper->root_.emplace(TRY(rootfs::Prepared::open(
                          TRY(own.home().roots()), blueprint.policy.filesystem))));
  if (!blueprint.policy.network.empty()) {
    blueprint.trusted_authorities = TRY(keeper->proxy_.emplace(own).start(blueprint.policy));
  }
  TRY(keeper->sandbox_->finish(blueprint));
  if (keeper->proxy_) TRY(keeper->proxy_->listen(keeper->sandbox_->take_proxy_listener()));
  keeper->jobs_.emplace(own, keeper->access(), [self = keeper.get()](sys::Instant since) {
    return self->denials_since(since);
  });
  return keeper;
}

Keeper::~Keeper() {
  if (sandbox_ && !store_->outlives_command()) store_->outlast(sandbox_->kill());
}

std::vector<sys::Socket> Keeper::serve(sys::Socket first_member, const sys::Socket& listener) {
  enum Source { kInit, kListener, kProxy, kMembers };
  members_.push_back({std::move(first_member), true});
  std::vector<pollfd> waits;
  while (is_wanted()) {
    waits = {{access()->init().get(), POLLIN, 0},
             {listener.get(), POLLIN, 0},
             {proxy_ ? proxy_->descriptor() : -1, POLLIN, 0}};
    for (const Member& member : members_) waits.push_back({member.socket.get(), POLLIN, 0});
    const std::size_t first_job = waits.size();
    const sys::Instant deadline = jobs_->add_waits(waits);
    if (poll(waits.data(), waits.size(), sys::poll_timeout(deadline)) < 0 && errno != EINTR) break;
    if (waits[kInit].revents != 0) break;

    if (waits[kProxy].revents != 0) proxy_->answer();
    jobs_->advance(std::span(waits).subspan(first_job));
    std::size_t index = kMembers;
    for (Member& member : members_) {
      if (waits[index++].revents != 0) take_request(member);
    }
    if (members_.remove_if([](const Member& member) { return !member.socket; }) > 0 &&
        is_wanted()) {
      cgroup::sweep_leaves(access()->cgroups(), jobs_->cgroups());
    }
    if (waits[kListener].revents != 0) {
      if (Result<sys::Socket> client = listener.accept()) members_.push_back({*std::move(client)});
    }
  }
  members_.clear();
  return std::move(waiting_);
}

bool Keeper::is_wanted() const {
  return !stopping_ && (stays_up_ || std::ranges::any_of(members_, &Member::joined));
}

void Keeper::take_request(Member& member) {
  auto received = wire::receive<KeeperRequest>(member.socket, "a client");
  if (!received || received->fds.empty()) {
    member = {};
    return;
  }
  sys::Socket asker(std::move(received->fds[0]));
  std::visit(
      [&]<class Request>(const Request& request) {
        if constexpr (std::is_same_v<Request, Join>) {
          member.joined = true;
          (void)wire::reply<Join::Reply>(asker, access()->description(), access()->descriptors());
        } else if constexpr (std::is_same_v<Request, Leave> || std::is_same_v<Request, Stop>) {
          member = {};
          stopping_ |= std::is_same_v<Request, Stop>;
          if (!is_wanted()) waiting_.push_back(std::move(asker));
        } else if constexpr (std::is_same_v<Request, Adopt>) {
          (void)wire::reply(asker, jobs_->adopt(request, std::span(received->fds).subspan(1)));
        } else if constexpr (std::is_same_v<Request, ReadJob>) {
          jobs_->read(request, std::move(asker));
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
  if (proxy_ && proxy_->descriptor() >= 0) TRY(proxy_->set_rules(rules->policy()));
  TRY(sandbox_->set_limits(rules->policy().limits));
  return {};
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
    const std::shared_ptr<Store> store = TRY(Store::open(host, id));
    const sys::Fd file = TRY(store->dir().open_file(kOwnerLock, O_RDWR | O_CREAT));
    // If another has it, the client finds that one, or tries again.
    const Result<sys::FileLock> ownership = sys::FileLock::take(file, LOCK_EX | LOCK_NB, id);
    if (!ownership) return {};
    (void)store->dir().remove_file(kKeeperSocket);
    sys::Socket listener = TRY(sys::Socket::listen(store->dir(), kKeeperSocket));
    Result<std::unique_ptr<Keeper>> keeper = Keeper::start(store, nullptr);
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
