#include "session/visit.hpp"

#include <sys/socket.h>

namespace hutch::session {

Result<std::optional<sys::Socket>> find_keeper_now(const sys::Dir& session) {
  sys::Fd ours = TRY(sys::Fd::adopt(
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  (session.fd().proc_path() + "/" + kKeeperSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  if (connect(ours.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return sys::Socket(std::move(ours));
  const int number = errno;
  if (number == ENOENT || number == ECONNREFUSED || number == ECONNRESET) return std::nullopt;
  if (number != EAGAIN)
    return sys::fail_errno("connect to", session.path_of(kKeeperSocket), number);
  return sys::fail(ErrorCode::SessionBusy, "the session's keeper takes no connections");
}

}  // namespace hutch::session
