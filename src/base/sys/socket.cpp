#include "base/sys/socket.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/sys/listener.hpp"
#include "base/sys/unwatched.hpp"

namespace hutch::sys {
namespace {

// A packet has to fit in the socket's buffer, so a larger one travels in a memory file.
constexpr std::size_t kInlineBytes = 32 << 10;
constexpr char kInline = 'i';
constexpr char kInLastFd = 'f';

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int) * (Socket::kMaxFds + 1))> bytes;
};

/// By descriptor, because an address holds only 107 bytes of path.
sockaddr_un address_of(const Dir& dir, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (dir.fd().proc_path() + "/" + name).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Result<> send_marked(int socket, char mark, std::string_view bytes, std::span<const int> fds) {
  std::array<iovec, 2> parts{{{&mark, 1}, {const_cast<char*>(bytes.data()), bytes.size()}}};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  Control control{};
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    auto* header = reinterpret_cast<cmsghdr*>(control.bytes.data());
    *header = {CMSG_LEN(fds.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  const auto send = [&] {
    return retry([&] { return unwatched(SYS_sendmsg, socket, &message, MSG_NOSIGNAL); });
  };
  // A user may have only so many descriptors on their way, and the receiver is about to take some.
  constexpr int kAttempts = 2000;
  long sent = send();
  for (int attempt = 0; sent < 0 && errno == ETOOMANYREFS && attempt < kAttempts; ++attempt) {
    usleep(1000);
    sent = send();
  }
  return check(sent, "send a message");
}

std::vector<Fd> take_fds(msghdr& message) {
  std::vector<Fd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; at < part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(part) + at, sizeof number);
      fds.emplace_back(number);
    }
  }
  return fds;
}

}  // namespace

Result<std::pair<Socket, Socket>> Socket::pair() {
  std::array<int, 2> ends{};
  TRY(check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket"));
  return std::pair{Socket(Fd(ends[0])), Socket(Fd(ends[1]))};
}

Result<Socket> Socket::listen(const Dir& dir, const std::string& name) {
  return Socket(TRY(listen_at(address_of(dir, name), SOCK_SEQPACKET, dir.path_of(name))));
}

Result<Socket> Socket::connect(const Dir& dir, const std::string& name) {
  Socket ours(TRY(Fd::adopt(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "make a socket")));
  ours.limit_sending();
  const sockaddr_un address = address_of(dir, name);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  TRY(check(retry([&] { return ::connect(ours.get(), generic, sizeof address); }), "connect to",
            dir.path_of(name)));
  return ours;
}

void Socket::limit_sending() const {
  const timeval patience{.tv_sec = 10};
  setsockopt(get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

Result<Socket> Socket::accept() const {
  return Socket(TRY(Fd::adopt(accept4(get(), nullptr, nullptr, SOCK_CLOEXEC), "accept a client")));
}

Result<> Socket::send(std::string_view bytes, std::span<const int> fds) const {
  if (bytes.size() > kMaxBytes || fds.size() > kMaxFds) {
    return fail_errno("send a message", {}, E2BIG);
  }
  if (bytes.size() <= kInlineBytes) return send_marked(get(), kInline, bytes, fds);
  const Fd file = TRY(Fd::adopt(memfd_create("message", MFD_CLOEXEC), "make a memory file"));
  TRY(write_all(file.get(), bytes, "a message"));
  std::vector<int> all(fds.begin(), fds.end());
  all.push_back(file.get());
  return send_marked(get(), kInLastFd, {}, all);
}

Result<std::optional<Packet>> Socket::receive() const {
  // On the stack, each of its pages would be touched, and would then stay in every idle sandbox.
  const auto storage = std::make_unique_for_overwrite<std::array<char, kInlineBytes + 1>>();
  auto& buffer = *storage;
  iovec whole{buffer.data(), buffer.size()};
  Control control;
  msghdr message{.msg_iov = &whole,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = control.bytes.size()};
  const auto read = [&] {
    return retry([&] { return recvmsg(get(), &message, MSG_CMSG_CLOEXEC); });
  };
  ssize_t size = read();
  // A peer that closes with our packets unread causes one reset, ahead of its own last packets.
  if (size < 0 && errno == ECONNRESET) size = read();
  if (size == 0) return std::nullopt;
  TRY(check(size, "receive a message"));

  Packet packet{std::string(buffer.data() + 1, size - 1), take_fds(message)};
  if ((message.msg_flags & MSG_CTRUNC) != 0) return fail_errno("receive a message", {}, EMFILE);
  if ((message.msg_flags & MSG_TRUNC) != 0) return fail_errno("receive a message", {}, EMSGSIZE);
  if (buffer[0] == kInLastFd && !packet.fds.empty()) {
    const Fd file = std::move(packet.fds.back());
    packet.fds.pop_back();
    TRY(check(lseek(file.get(), 0, SEEK_SET), "receive a message"));
    packet.bytes = TRY(read_all(file.get(), "a message", kMaxBytes));
  }
  return packet;
}

}  // namespace hutch::sys
