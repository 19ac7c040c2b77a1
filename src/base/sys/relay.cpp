#include "base/sys/relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

namespace hutch::sys {
namespace {

constexpr int kRelayPipe = 256 << 10;

struct Direction {
  int from;
  int to;
  std::uint64_t& total;
  Result<Pipe> pipe = Pipe::make();
  ssize_t held = 0;
  bool ended = false;

  [[nodiscard]] pollfd wait() const {
    if (held > 0) return {to, POLLOUT, 0};
    return {ended ? -1 : from, POLLIN, 0};
  }

  /// False if a socket has failed.
  bool advance() {
    if (held == 0) {
      const ssize_t taken =
          splice(from, nullptr, pipe->writer.get(), nullptr, kRelayPipe, SPLICE_F_NONBLOCK);
      if (taken < 0) return errno == EAGAIN;
      held = taken;
      ended = taken == 0;
      if (ended) return shutdown(to, SHUT_WR), true;
      // Only a connection that carries a lot is given more of the user's pipe memory.
      if (total < kRelayPipe && total + taken >= kRelayPipe)
        fcntl(pipe->writer.get(), F_SETPIPE_SZ, kRelayPipe);
      total += taken;
    }
    const ssize_t sent = splice(pipe->reader.get(), nullptr, to, nullptr, held, SPLICE_F_NONBLOCK);
    if (sent < 0) return errno == EAGAIN;
    held -= sent;
    return true;
  }
};

}  // namespace

Relayed relay(int one, int other, std::chrono::milliseconds idle,
              const std::function<bool(const Relayed&)>& may_go_on) {
  Relayed relayed;
  std::array<Direction, 2> directions{
      {{one, other, relayed.forwards}, {other, one, relayed.backwards}}};
  for (const Direction& direction : directions) {
    if (!direction.pipe || fcntl(direction.from, F_SETFL, O_NONBLOCK) < 0) return relayed;
  }
  while (!(directions[0].ended && directions[1].ended) && (!may_go_on || may_go_on(relayed))) {
    // The third notices a shutdown of `one` while the only direction left waits on `other`.
    std::array waits{directions[0].wait(), directions[1].wait(),
                     pollfd{directions[0].ended && !directions[1].ended ? one : -1, 0, 0}};
    if (retry([&] { return poll(waits.data(), waits.size(), static_cast<int>(idle.count())); }) <=
            0 ||
        waits[2].revents != 0)
      break;
    if ((waits[0].revents != 0 && !directions[0].advance()) ||
        (waits[1].revents != 0 && !directions[1].advance()))
      break;
  }
  return relayed;
}

void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

}  // namespace hutch::sys
