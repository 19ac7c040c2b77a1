#include "isolation/vm/guest.hpp"

#include <sys/socket.h>

#include "isolation/vm/execution.hpp"

namespace hutch::isolation::vm {
namespace {

/// The other back end's state starts with a user's ID, and no user has this one.
constexpr std::uint32_t kMark = UINT32_MAX;

/// It comes with the descriptors of the monitor's sandbox, and then the relay's socket.
struct SharedMachine {
  std::uint32_t mark = kMark;
  std::uint64_t largest_file = 0;
  std::string box;
  WIRE_FIELDS(mark, largest_file, box)
};

}  // namespace

bool Guest::has_shared(const Handover& handover) {
  return handover.state.starts_with(wire::encode(kMark));
}

Result<Handover> Guest::share() const {
  Handover handover = TRY(link_.box()->share());
  handover.state = wire::encode(SharedMachine{kMark, files_.largest(), handover.state});
  handover.fds.push_back(TRY(link_.relay().fd().duplicate()));
  return handover;
}

Result<std::shared_ptr<Guest>> Guest::join(Handover handover) {
  const SharedMachine shared = TRY(wire::decode<SharedMachine>(handover.state));
  if (handover.fds.empty()) return sys::fail_errno("join the sandbox", {}, EBADF);
  sys::Socket relay(std::move(handover.fds.back()));
  handover.fds.pop_back();
  handover.state = shared.box;
  auto box = TRY(namespaces::Guest::join(std::move(handover)));
  return std::make_shared<Guest>(Link(std::move(box), std::move(relay)), shared.largest_file);
}

Result<sys::Local<isolation::Execution>> Guest::execute(
    const Command& command, std::shared_ptr<const Rules> rules,
    std::optional<std::chrono::milliseconds> timeout) {
  auto execution = sys::make_local<Execution>(shared_from_this(), std::move(rules));
  TRY(execution->start(command, timeout));
  return execution;
}

Result<sys::Local<isolation::Execution>> Guest::adopt(std::string_view handover,
                                                      std::span<sys::Fd> fds,
                                                      std::shared_ptr<const Rules> rules) {
  auto execution = sys::make_local<Execution>(shared_from_this(), std::move(rules));
  TRY(execution->resume(handover, fds));
  return execution;
}

Result<sys::Fd> Guest::connect(std::uint16_t port) const {
  std::array<int, 2> ends{};
  TRY(sys::check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket"));
  sys::Fd ours(ends[0]);
  const sys::Fd theirs(ends[1]);
  const sys::Socket lane = TRY(link_.request(Connect{port}, {Tunnel::Way::Stream}, {theirs.get()}));
  TRY(link_.receive<wire::Done>(lane));
  return ours;
}

}  // namespace hutch::isolation::vm
