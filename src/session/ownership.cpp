#include "session/ownership.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>

#include "isolation/backends/backends.hpp"
#include "isolation/host.hpp"
#include "session/protocol.hpp"

namespace hutch::session {
namespace {

Result<bool> try_to_own(const sys::Fd& file) {
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) return sys::fail_errno("lock", kOwnerLock);
  return false;
}

/// Gives the type of lock that the call left in its argument.
Result<short> mark(const sys::Fd& file, int command, short type) {
  struct flock whole {};
  whole.l_type = type;
  TRY(sys::check(fcntl(file.get(), command, &whole), "lock", kOwnerLock));
  return whole.l_type;
}

/// Its sandbox ends with it. A keeper in a PID namespace that this process cannot see is left.
void kill_keeper(const sys::Socket& keeper) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(keeper.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.pid <= 0) return;
  const sys::Fd process(static_cast<int>(syscall(SYS_pidfd_open, peer.pid, 0)));
  if (!process) return;
  // The number is still the keeper's only if that process still runs the keeper's program.
  const std::string name =
      sys::read_file("/proc/" + std::to_string(peer.pid) + "/comm").value_or("");
  if (name != "hutch-keeper\n") return;
  sys::signal_pidfd(process, SIGKILL);
  sys::wait_readable(process.get(), sys::Clock::now() + kKeeperPatience);
  isolation::sweep_host();
}

}  // namespace

bool keeper_has_gone(const Error& error) {
  return error.system_error == EPIPE || error.system_error == ECONNRESET ||
         error.system_error == ENOTCONN;
}

Result<sys::Socket> spawn_keeper(const Store& store) {
  TRY(isolation::check_kernel());
  auto [ours, theirs] = TRY(sys::Socket::pair());
  sys::Child::Options options{
      {TRY(isolation::helper_program(store.host(), "hutch-keeper")), store.home().path(),
       isolation::capacity_of(store.host()), store.is_kept() ? store.id() : store.dir().path()},
      {},
      {-1, -1, -1, theirs.get()}};
  // It stays on the host, and may need a credential or the host's proxy settings.
  for (char** variable = environ; *variable != nullptr; ++variable)
    options.environment.emplace_back(*variable);
  if (TRY(sys::Child::spawn(options)).wait() > 0)
    return sys::fail(ErrorCode::SandboxFailed, "hutch-keeper did not start");
  return std::move(ours);
}

Result<std::optional<sys::Socket>> find_keeper(const sys::Dir& session) {
  Result<sys::Socket> keeper = sys::Socket::connect(session, kKeeperSocket);
  if (keeper) return *std::move(keeper);
  const int number = keeper.error().system_error;
  if (number == ENOENT || number == ECONNREFUSED || number == ECONNRESET) return std::nullopt;
  if (number != EAGAIN) return sys::Failure(keeper.error());
  return sys::fail(ErrorCode::SessionBusy, "the session's keeper takes no connections");
}

void stop_keeper(const sys::Socket& keeper) {
  const auto answer = ask(keeper, Stop{}, {}, kKeeperPatience);
  if (!answer && answer.error().system_error == ETIMEDOUT) kill_keeper(keeper);
}

Result<bool> is_being_stopped(const sys::Dir& session) {
  const Result<sys::Fd> file = session.open_file(kOwnerLock, O_RDWR);
  if (!file && file.error().system_error == ENOENT) return false;
  if (!file) return sys::Failure(file.error());
  return TRY(mark(*file, F_OFD_GETLK, F_WRLCK)) != F_UNLCK;
}

Result<HeldStopped> HeldStopped::take(const sys::Dir& session) {
  HeldStopped held(TRY(session.open_file(kOwnerLock, O_RDWR | O_CREAT)));
  TRY(mark(held.file_, F_OFD_SETLK, F_RDLCK));
  TRY(retry_while_busy<bool>([&]() -> Result<std::optional<bool>> {
    if (const std::optional<sys::Socket> keeper = TRY(find_keeper(session))) stop_keeper(*keeper);
    return TRY(try_to_own(held.file_)) ? std::optional(true) : std::nullopt;
  }));
  return held;
}

// Closing would not do: a child that another thread forked meanwhile shares the description.
HeldStopped::~HeldStopped() {
  if (!file_) return;
  flock(file_.get(), LOCK_UN);
  (void)mark(file_, F_OFD_SETLK, F_UNLCK);
}

Result<> refresh_keeper(const Store& store) {
  const sys::Fd file = TRY(store.dir().open_file(kOwnerLock, O_RDWR | O_CREAT));
  TRY(retry_while_busy<bool>([&]() -> Result<std::optional<bool>> {
    if (TRY(try_to_own(file))) return flock(file.get(), LOCK_UN) == 0;
    const std::optional<sys::Socket> keeper = TRY(find_keeper(store.dir()));
    if (!keeper) return std::nullopt;
    auto refreshed = ask(*keeper, Refresh{}, {}, 3 * kKeeperPatience);
    if (!refreshed && keeper_has_gone(refreshed.error())) return std::nullopt;
    TRY(std::move(refreshed));
    return true;
  }));
  return {};
}

}  // namespace hutch::session
