#include "init/lookups.hpp"

#include <netinet/in.h>

#include <array>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "base/sys/unwatched.hpp"

namespace hutch::init {
namespace {

constexpr std::size_t kDnsHeader = 12;

}  // namespace

std::optional<Question> parse_question(std::string_view query) {
  constexpr std::size_t kTypeAndClass = 4;
  Question question;
  std::size_t at = kDnsHeader;
  while (at < query.size() && query[at] != 0) {
    const auto size = static_cast<unsigned char>(query[at]);
    if (!question.name.empty()) question.name += '.';
    question.name += query.substr(at + 1, size);
    at += 1 + size;
  }
  question.end = at + 1 + kTypeAndClass;
  if (question.end > query.size()) return std::nullopt;
  return question;
}

void Lookups::answer_dns(const sys::Fd& socket) {
  std::array<char, 512> packet{};
  sockaddr_in sender{};
  iovec whole{packet.data(), packet.size()};
  msghdr message{
      .msg_name = &sender, .msg_namelen = sizeof sender, .msg_iov = &whole, .msg_iovlen = 1};
  const ssize_t size = recvmsg(socket.get(), &message, 0);
  const std::optional<Question> question =
      parse_question({packet.data(), std::max<std::size_t>(size + 1, 1) - 1});
  // An answer is no question: two resolvers must not keep each other busy.
  if (!question || (packet[2] & 0x80) != 0) return;

  // One lookup asks for both kinds of address, from one port. Reverse lookups name no host.
  const std::pair asked{sys::lower(question->name), sender.sin_port};
  if (std::exchange(last_, asked) != asked && !asked.first.ends_with(".arpa")) {
    observer_.name_looked_up(asked.first, std::nullopt);
  }
  constexpr std::string_view kNoSuchName{"\x81\x83\0\1\0\0\0\0\0\0", kDnsHeader - 2};
  kNoSuchName.copy(&packet[2], kNoSuchName.size());
  whole.iov_len = question->end;
  sys::unwatched(SYS_sendmsg, socket.get(), &message, 0);
}

// Hanging up makes glibc fall back to the files in /etc.
void Lookups::answer_nscd(const sys::Fd& listener) {
  const sys::Fd client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!client) return;
  sys::wait_readable(client.get(), sys::Clock::now() + std::chrono::milliseconds(20));
  struct {
    std::int32_t version, type, key_size;
    std::array<char, 256> key;
  } request{};
  ucred peer{};
  socklen_t size = sizeof peer;
  if (read(client.get(), &request, sizeof request - 1) <= 0 ||
      getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
    return;
  }
  constexpr std::array kHostRequests{4, 5, 14};  // GETHOSTBYNAME, GETHOSTBYNAMEv6, GETAI
  const std::string name = sys::lower(request.key.data());
  if (sys::contains(kHostRequests, request.type) && name != "localhost" &&
      name != wire::kHostName) {
    observer_.name_looked_up(name, peer.pid);
  }
}

}  // namespace hutch::init
