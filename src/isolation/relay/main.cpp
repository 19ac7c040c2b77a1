// hutch-relay FILE_SIZE MONITOR [ARGUMENT...]
//
// The one command in the sandbox of a virtual machine's monitor. It starts the monitor, and is the
// host's end of the tunnel to the guest, so only a confined process parses the link's bytes. Its
// standard input is the socket on which clients open lanes.

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "base/sys/text.hpp"
#include "isolation/channel/messages.hpp"
#include "policy/environment.hpp"

namespace hutch::isolation::vm {
namespace {

/// All that a guest can open is a connection to the proxy. With no rules, nothing listens there.
std::vector<Tunnel::End> connect_to_proxy(const Tunnel::Opening& opening, Tunnel::Id /*first*/) {
  std::vector<Tunnel::End> ends;
  if (opening.ways != std::vector{Tunnel::Way::Stream}) return ends;
  sys::Fd connection(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_in proxy{AF_INET, htons(policy::kProxyPort), {htonl(INADDR_LOOPBACK)}};
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&proxy), sizeof proxy) == 0 ||
      errno == EINPROGRESS)
    ends.push_back({std::move(connection)});
  return ends;
}

/// The end of what the monitor and the guest's console have said.
class LastWords {
 public:
  explicit LastWords(sys::Fd pipe) : pipe_(std::move(pipe)) {}

  [[nodiscard]] int descriptor() const { return pipe_.get(); }
  [[nodiscard]] const std::string& text() const { return text_; }

  void take_more() {
    constexpr std::size_t kKept = 600;
    std::array<char, 4096> block;
    const ssize_t count = read(pipe_.get(), block.data(), block.size());
    if (count <= 0) return pipe_.close();
    text_.append(block.data(), count);
    text_.erase(0, text_.size() - std::min(text_.size(), kKept));
  }

 private:
  sys::Fd pipe_;
  std::string text_;
};

/// It returns only with an error.
Result<> carry(Tunnel& tunnel, const sys::Socket& control, LastWords& console) {
  enum Source { kControl, kConsole, kTunnel };
  std::vector<pollfd> waits;
  while (true) {
    waits = {{control.get(), POLLIN, 0}, {console.descriptor(), POLLIN, 0}};
    tunnel.add_waits(waits);
    if (tunnel.is_congested()) waits[kControl].fd = -1;
    TRY(sys::check(sys::retry([&] { return poll(waits.data(), waits.size(), -1); }), "wait"));
    if (waits[kConsole].revents != 0) console.take_more();
    TRY(tunnel.advance(std::span(waits).subspan(kTunnel)));
    if (waits[kControl].revents == 0) continue;
    auto request = wire::receive<Tunnel::Opening>(control, "the host");
    if (!request && request.error().system_error == EPIPE) return sys::Failure(request.error());
    // A client whose request is dropped sees its lanes close.
    if (request) (void)tunnel.open(request->message, std::move(request->fds));
  }
}

/// It returns only with an error, which is for whoever was waiting on the guest.
Result<> relay(const sys::Socket& control, rlim_t file_size, std::vector<std::string> argv) {
  // A monitor that has been taken over has the same user.
  TRY(sys::check(prctl(PR_SET_DUMPABLE, 0), "make the relay non-dumpable"));
  std::array<int, 2> ends{};
  TRY(sys::check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a link"));
  sys::Fd link(ends[0]);
  sys::Fd far_end(ends[1]);
  TRY(sys::set_nonblocking(link));
  sys::Pipe pipe = TRY(sys::Pipe::make());
  const int output = pipe.writer.get();
  sys::Child monitor =
      TRY(sys::Child::spawn({std::move(argv), {}, {-1, output, output, far_end.get()}}));
  far_end.close();
  pipe.writer.close();
  // The guest writes nothing before it has had its first request.
  const rlimit most{file_size, file_size};
  TRY(sys::check(prlimit(monitor.pid(), RLIMIT_FSIZE, &most, nullptr), "limit the monitor"));

  Tunnel tunnel(std::move(link), Tunnel::Side::Host, connect_to_proxy);
  LastWords console(std::move(pipe.reader));
  const Error cause = carry(tunnel, control, console).error();
  monitor.end();
  while (console.descriptor() >= 0) console.take_more();
  const Error farewell{ErrorCode::SandboxFailed,
                       cause.system_error == EPIPE
                           ? "the session's virtual machine died"
                           : "the session's virtual machine was stopped, because " + cause.message,
                       console.text(), EPIPE};
  tunnel.tell_all(wire::encode(wire::Reply<wire::Done>(farewell)));
  return sys::Failure(farewell);
}

}  // namespace
}  // namespace hutch::isolation::vm

int main(int argc, char** argv) {
  using namespace hutch;
  const std::optional<rlim_t> file_size = sys::to_integer<rlim_t>(argc < 3 ? "" : argv[1]);
  if (!file_size) {
    (void)sys::write_all(STDERR_FILENO, "hutch-relay is started by hutch, not by hand\n", {});
    return 125;
  }
  (void)std::signal(SIGPIPE, SIG_IGN);
  const sys::Socket control{sys::Fd(STDIN_FILENO)};
  const Error error = isolation::vm::relay(control, *file_size, {argv + 2, argv + argc}).error();
  // The request to boot may still be waiting.
  (void)sys::set_nonblocking(control.fd());
  while (auto request = wire::receive<isolation::vm::Tunnel::Opening>(control, "the host")) {
    if (!request->fds.empty())
      (void)wire::reply<wire::Done>(sys::Socket(std::move(request->fds[0])), sys::Failure(error));
  }
  return 125;
}
