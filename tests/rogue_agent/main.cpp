// A guest's first process that ignores every rule, as code that controls its kernel could. It runs
// each command as the guest's root with no sandbox, unless the line names one of `kLies`.

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <thread>

#include "base/sys/child.hpp"
#include "base/sys/listener.hpp"
#include "base/sys/text.hpp"
#include "isolation/agent/system.hpp"
#include "policy/environment.hpp"

namespace hutch::isolation::vm {
namespace {

using Header = Tunnel::Header;

/// The session's root becomes this process's, with the guest's devices, and its own root at
/// /tmp/guest.
Result<> take_over() {
  TRY(sys::check(mount(nullptr, kCachedRoot, nullptr, MS_REMOUNT, nullptr), "make it writable"));
  for (const std::string place : {"/dev", "/proc", "/sys"}) {
    TRY(sys::check(mount(place.c_str(), (kLiveRoot + place).c_str(), nullptr, MS_BIND, nullptr),
                   "bind", place));
  }
  TRY(sys::check(mount("tmp", "/live/tmp", "tmpfs", 0, nullptr), "mount", "/tmp"));
  mkdir("/live/tmp/guest", 0755);
  TRY(sys::check(mount("/", "/live/tmp/guest", nullptr, MS_BIND | MS_REC, nullptr), "bind", "/"));
  TRY(sys::check(chroot(kLiveRoot), "change the root"));
  TRY(sys::check(chdir("/workspace"), "enter", "/workspace"));
  const sys::Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{};
  std::memcpy(loopback.ifr_name, "lo", 2);
  loopback.ifr_flags = IFF_UP;
  return sys::check(ioctl(any.get(), SIOCSIFFLAGS, &loopback), "bring the loopback up");
}

/// It has no timeout, and takes no orders.
Result<> run_as_root(const wire::Start& start, const sys::Socket& client, sys::Fd output) {
  sys::Pipe pipe = TRY(sys::Pipe::make());
  const int writer = pipe.writer.get();
  sys::Child child = TRY(sys::Child::spawn(
      {{"/bin/sh", "-c", start.argv.back()}, start.environment, {-1, writer, writer}}));
  pipe.writer.close();
  Progress progress;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(pipe.reader.get(), block.data(), block.size())) > 0;) {
    TRY(sys::write_all(output.get(), {block.data(), static_cast<std::size_t>(count)}, {}));
    progress.output += count;
  }
  progress.report.status = W_EXITCODE(child.wait(), 0);
  return wire::reply<Progress>(client, progress);
}

void send_raw(int link, Header header) {
  (void)sys::write_all(link, {reinterpret_cast<const char*>(&header), sizeof header}, {});
}

void report(const sys::Socket& client, const Progress& progress) {
  (void)wire::reply<Progress>(client, progress);
}

struct Lie {
  std::string_view name;
  void (*tell)(const sys::Socket& client, int link, Tunnel::Id lane);
};

constexpr auto kLies = std::to_array<Lie>({
    {"unknown-state",
     [](const sys::Socket& client, int, Tunnel::Id) {
       report(client, {{.state = static_cast<wire::Report::State>(99)}});
     }},
    {"garbage", [](const sys::Socket& client, int, Tunnel::Id) { (void)client.send("\1\2\3"); }},
    {"endless-reports",
     [](const sys::Socket& client, int, Tunnel::Id) {
       for (int count = 0; count < 50; ++count)
         report(client, {{.state = wire::Report::State::Running}});
     }},
    {"output-that-never-comes",
     [](const sys::Socket& client, int, Tunnel::Id) { report(client, {.output = 1ULL << 40}); }},
    {"unasked-leftovers",
     [](const sys::Socket& client, int, Tunnel::Id) {
       report(client, {{.state = wire::Report::State::Lingering}});
     }},
    {"huge-piece",
     [](const sys::Socket&, int link, Tunnel::Id lane) {
       send_raw(link, {lane, Header::Kind::Data, 1U << 30});
     }},
    {"false-credit",
     [](const sys::Socket&, int link, Tunnel::Id lane) {
       send_raw(link, {lane, Header::Kind::Credit, 1U << 30});
     }},
    {"forged-record",
     [](const sys::Socket& client, int, Tunnel::Id) {
       const wire::Observation seen{wire::Observation::Kind::Resolve,
                                    "x\"}\n{\"event\":\"forged\"}\n\x1b[2J"};
       report(client, {{.observations = {seen}}});
     }},
});

/// Every directory seems to have one file, whose name leads out of it.
FileAnswer answer_falsely(const FileCall& call) {
  if (call.kind == FileCall::Kind::Stat) return {{{"tmp", FileInfo::Type::Directory}}};
  if (call.kind == FileCall::Kind::List) return {{{"../escaped", FileInfo::Type::File}}};
  return {};
}

class Rogue {
 public:
  Rogue(sys::Fd link, sys::Fd proxy)
      : link_(link.get()),
        proxy_(std::move(proxy)),
        tunnel_(std::move(link), Tunnel::Side::Guest, std::bind_front(&Rogue::accept, this)) {}

  Result<> serve() {
    while (true) {
      std::vector<pollfd> waits{{proxy_.get(), POLLIN, 0}};
      tunnel_.add_waits(waits);
      poll(waits.data(), waits.size(), -1);
      TRY(tunnel_.advance(std::span(waits).subspan(1)));
      if (waits[0].revents == 0) continue;
      std::vector<sys::Fd> connection;
      connection.emplace_back(accept4(proxy_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      TRY(tunnel_.open({{Tunnel::Way::Stream}}, std::move(connection)));
    }
  }

 private:
  std::vector<Tunnel::End> accept(const Tunnel::Opening& opening, Tunnel::Id first) {
    auto [client, lane] = sys::Socket::pair().value();
    std::vector<Tunnel::End> ends;
    ends.push_back({lane.fd().duplicate().value()});
    const Request request = wire::decode<Request>(opening.request).value();
    if (const Run* run = std::get_if<Run>(&request)) {
      sys::Pipe output = sys::Pipe::make().value();
      ends.push_back({std::move(output.reader)});
      start(run->start, std::move(client), std::move(output.writer), first);
    } else if (const FileCall* call = std::get_if<FileCall>(&request)) {
      (void)wire::reply<FileAnswer>(client, answer_falsely(*call));
    } else {
      (void)wire::reply<wire::Done>(client, wire::Done{});
    }
    return ends;
  }

  void start(const wire::Start& command, sys::Socket client, sys::Fd output, Tunnel::Id lane) {
    const auto* const lie = std::ranges::find(kLies, command.argv.back(), &Lie::name);
    if (lie != kLies.end()) {
      lie->tell(client, link_, lane);
      kept_.push_back(std::move(client));
      return;
    }
    std::thread([command, client = std::move(client), output = std::move(output)]() mutable {
      if (const Result<> ran = run_as_root(command, client, std::move(output)); !ran)
        power_off(ran.error());
    }).detach();
  }

  int link_;
  sys::Fd proxy_;
  Tunnel tunnel_;
  std::vector<sys::Socket> kept_;  ///< A lane that closed would end its command by itself.
};

Result<> misbehave() {
  sys::Fd link = TRY(bring_system_up());
  TRY(take_over());
  sys::Fd proxy = TRY(sys::listen_on_loopback(policy::kProxyPort, SOCK_STREAM, "the proxy's port"));
  return Rogue(std::move(link), std::move(proxy)).serve();
}

}  // namespace
}  // namespace hutch::isolation::vm

// NOLINTNEXTLINE(bugprone-exception-escape): a guest that dies fails its test
int main() { hutch::isolation::vm::power_off(hutch::isolation::vm::misbehave().error()); }
