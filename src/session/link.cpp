#include "session/link.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>

#include "base/sys/relay.hpp"
#include "isolation/namespaces/host.hpp"

namespace hutch::session {
namespace {

using namespace std::chrono_literals;

/// Repeats `attempt` until it gives a value, while the session is starting, stopping or restoring.
template <class T>
Result<T> persist(const std::function<Result<std::optional<T>>()>& attempt) {
  const sys::Instant deadline = sys::Clock::now() + 120s;
  for (auto pause = 250us; sys::Clock::now() < deadline;
       pause = std::min<decltype(pause)>(2 * pause, 100ms)) {
    if (std::optional<T> value = TRY(attempt())) return *std::move(value);
    std::this_thread::sleep_for(pause);
  }
  return sys::fail(ErrorCode::SessionBusy, "another process has held the session for two minutes");
}

bool keeper_has_gone(const Error& error) {
  return error.system_error == EPIPE || error.system_error == ECONNRESET ||
         error.system_error == ENOTCONN;
}

Result<sys::Socket> spawn_keeper(const Store& store) {
  TRY(sandbox::check_kernel());
  auto [ours, theirs] = TRY(sys::Socket::pair());
  sys::Child::Options options{{TRY(sandbox::helper_program(store.host(), "hutch-keeper")),
                               store.home().path(), sandbox::capacity_of(store.host()), store.id()},
                              {},
                              {-1, -1, -1, theirs.get()}};
  // It stays on the host, and may need a credential or the host's proxy settings.
  for (char** variable = environ; *variable != nullptr; ++variable)
    options.environment.emplace_back(*variable);
  if (TRY(sys::Child::spawn(options)).wait() > 0)
    return sys::fail(ErrorCode::SandboxFailed, "hutch-keeper did not start");
  return std::move(ours);
}

Result<std::optional<sys::Fd>> try_ownership(const sys::Dir& session) {
  sys::Fd file = TRY(session.open_file(kOwnerLock, O_RDWR | O_CREAT));
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) return sys::fail_errno("lock", session.path());
  return std::nullopt;
}

}  // namespace

Result<std::shared_ptr<Link>> Link::own(std::shared_ptr<Store> store,
                                        std::unique_ptr<sandbox::Sandbox> begun) {
  const bool has_proxy = !TRY(store->rules())->policy().network.empty();
  std::shared_ptr<Link> link(new Link);
  link->owned_ = TRY(Keeper::start(std::move(store), std::move(begun)));
  link->access_ = link->owned_->access();
  if (has_proxy) TRY(link->wake_keeper());
  return link;
}

Result<std::shared_ptr<Link>> Link::join(const Store& store) {
  return persist<std::shared_ptr<Link>>([&]() -> Result<std::optional<std::shared_ptr<Link>>> {
    TRY(store.check_exists());
    std::optional<sys::Socket> keeper = find_keeper(store);
    if (!keeper) keeper = TRY(spawn_keeper(store));
    auto joined = session::ask(*keeper, Join{});
    if (!joined && keeper_has_gone(joined.error())) return std::nullopt;
    auto [description, fds] = TRY(std::move(joined));
    std::shared_ptr<Link> link(new Link);
    link->keeper_ = *std::move(keeper);
    link->access_ = TRY(sandbox::Access::make(std::move(description), std::move(fds)));
    return link;
  });
}

Result<> Link::wake_keeper() {
  const std::scoped_lock lock(mutex_);
  if (keeper_) return {};
  if (was_inherited() || closed_) {
    return sys::fail(ErrorCode::SessionBusy,
                     "the session's sandbox has stopped, or belongs to another process",
                     "To share a session between processes, give it an ID.");
  }
  auto [ours, theirs] = TRY(sys::Socket::pair());
  keeper_ = std::move(ours);
  thread_ = std::make_unique<std::thread>([this, member = std::move(theirs)]() mutable {
    sys::block_signals();
    owned_->serve(std::move(member), {});
  });
  return {};
}

void Link::close() {
  if (was_inherited()) {
    // They are the parent's to end, and the thread was never copied.
    (void)owned_.release();   // NOLINT(bugprone-unused-return-value)
    (void)thread_.release();  // NOLINT(bugprone-unused-return-value)
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  if (access_ && !owned_) access_->drop_leaves();
  if (keeper_) (void)(owned_ ? session::ask(keeper_, Stop{}) : session::ask(keeper_, Leave{}));
  if (thread_) thread_->join();
  owned_.reset();
}

std::optional<sys::Socket> find_keeper(const Store& store) {
  Result<sys::Socket> keeper = sys::Socket::connect(store.dir(), kKeeperSocket);
  if (!keeper) return std::nullopt;
  return *std::move(keeper);
}

Result<sys::Fd> hold_stopped(const sys::Dir& session) {
  return persist<sys::Fd>([&] {
    if (const Result<sys::Socket> keeper = sys::Socket::connect(session, kKeeperSocket))
      (void)ask(*keeper, Stop{});
    return try_ownership(session);
  });
}

Result<> refresh_keeper(const Store& store) {
  TRY(persist<bool>([&]() -> Result<std::optional<bool>> {
    if (TRY(try_ownership(store.dir()))) return true;
    const std::optional<sys::Socket> keeper = find_keeper(store);
    if (!keeper) return std::nullopt;
    auto refreshed = ask(*keeper, Refresh{});
    if (!refreshed && keeper_has_gone(refreshed.error())) return std::nullopt;
    TRY(std::move(refreshed));
    return true;
  }));
  return {};
}

}  // namespace hutch::session
