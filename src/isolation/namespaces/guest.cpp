#include "isolation/namespaces/guest.hpp"

#include <fcntl.h>
#include <netinet/in.h>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "base/wire/messages.hpp"
#include "isolation/namespaces/execution.hpp"

namespace hutch::isolation::namespaces {
namespace {

/// It comes with the control socket, init's pidfd, the root, each cgroup and, on an image, the
/// user namespace.
struct Shared {
  sys::Owner user;
  bool unified = false;
  std::vector<std::string> paths;
  std::vector<std::uint8_t> controllers;
  bool on_image = false;
  sys::Owner inside;
  WIRE_FIELDS(user.uid, user.gid, unified, paths, controllers, on_image, inside.uid, inside.gid)
};

constexpr std::size_t kFirstCgroup = 3;
constexpr std::size_t kMaxSpareLeaves = 4;

bool leads_to(const std::string& path, const sys::Fd& dir) {
  struct stat named {};
  const Result<struct stat> opened = dir.status();
  return opened && stat(path.c_str(), &named) == 0 && named.st_dev == opened->st_dev &&
         named.st_ino == opened->st_ino;
}

template <class Address>
Result<sys::Fd> connect_inside(const sys::Socket& control, const Address& address,
                               std::uint16_t port, std::chrono::seconds seconds) {
  const wire::Request request = wire::OpenSocket{std::is_same_v<Address, sockaddr_in6>};
  auto [done, fds] =
      TRY(wire::receive_reply<wire::Done>(TRY(wire::request(control, request)), "the sandbox"));
  if (fds.size() != 1) return sys::fail_errno("get a socket", {}, EBADF);
  // This also bounds the wait on a server that never accepts.
  const timeval patience{.tv_sec = seconds.count()};
  setsockopt(fds[0].get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  TRY(sys::check(
      ::connect(fds[0].get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
      "connect to the sandbox's port", std::to_string(port)));
  return std::move(fds[0]);
}

}  // namespace

Guest::Guest(sys::Socket control, sys::Fd init, sys::Fd root, Rights rights, cgroup::Work work)
    : control_(std::move(control)),
      init_(std::move(init)),
      user_(rights.user().value_or(sys::Owner())),
      files_(std::move(root), std::move(rights)),
      work_(std::move(work)) {}

Result<Handover> Guest::share() const {
  Shared shared{user_, work_.unified};
  Handover handover;
  for (const sys::Fd* fd : {&control_.fd(), &init_, &files_.root()})
    handover.fds.push_back(TRY(fd->duplicate()));
  for (const auto& [path, controllers] : work_.addresses) {
    shared.paths.push_back(path);
    shared.controllers.push_back(controllers);
    handover.fds.push_back(TRY(sys::Fd::open(path, O_PATH)));
  }
  if (const sys::Fd& user_namespace = files_.rights().user_namespace()) {
    shared.on_image = true;
    shared.inside = files_.rights().inside();
    handover.fds.push_back(TRY(user_namespace.duplicate()));
  }
  handover.state = wire::encode(shared);
  return handover;
}

Result<std::shared_ptr<Guest>> Guest::join(Handover handover) {
  const Shared shared = TRY(wire::decode<Shared>(handover.state));
  std::vector<sys::Fd>& fds = handover.fds;
  if (fds.size() != kFirstCgroup + shared.paths.size() + (shared.on_image ? 1 : 0) ||
      shared.paths.size() != shared.controllers.size())
    return sys::fail_errno("join the sandbox", {}, EBADF);
  Rights rights(shared.user, shared.on_image ? std::move(fds.back()) : sys::Fd(), shared.inside);
  auto guest =
      std::make_shared<Guest>(sys::Socket(std::move(fds[0])), std::move(fds[1]), std::move(fds[2]),
                              std::move(rights), cgroup::Work{{}, shared.unified, shared.user.uid});
  for (std::size_t index = 0; index < shared.paths.size(); ++index) {
    sys::Fd& dir = fds[kFirstCgroup + index];
    guest->work_.addresses.push_back(
        {leads_to(shared.paths[index], dir)
             ? shared.paths[index]
             : guest->unreachable_cgroups_.emplace_back(std::move(dir)).proc_path(),
         shared.controllers[index]});
  }
  return guest;
}

Result<sys::Local<isolation::Execution>> Guest::execute(
    const Command& command, std::shared_ptr<const Rules> rules,
    std::optional<std::chrono::milliseconds> timeout) {
  auto execution = sys::make_local<Execution>(shared_from_this(), std::move(rules));
  TRY(execution->start(command, timeout).map_error([&](Error error) {
    return blame(std::move(error));
  }));
  return execution;
}

Result<sys::Local<isolation::Execution>> Guest::adopt(std::string_view handover,
                                                      std::span<sys::Fd> fds,
                                                      std::shared_ptr<const Rules> rules) {
  auto execution = sys::make_local<Execution>(shared_from_this(), std::move(rules));
  TRY(execution->resume(handover, fds));
  return execution;
}

bool Guest::is_alive() const { return !sys::wait_readable(init_.get(), {}); }

// Init's socket, cgroups and mounts go a little before it is seen to be dead.
Error Guest::blame(Error error) const {
  constexpr std::array kOfMissingParts{ENOENT, EACCES,     ENODEV,  ENOTDIR,
                                       EPIPE,  ECONNRESET, ENOTCONN};
  if (error.system_error == EAGAIN) {
    return {ErrorCode::SessionBusy, "the session's sandbox takes no requests",
            "If it stays so, stop the session. The next command starts it again.", EAGAIN};
  }
  if (!sys::contains(kOfMissingParts, error.system_error)) return error;
  const bool died = !files_.check_mounted() ||
                    sys::wait_readable(init_.get(), sys::Clock::now() + std::chrono::seconds(5));
  return died ? stopped().value() : error;
}

Result<cgroup::Leaf> Guest::take_leaf() {
  if (!spares_.get_deleter().is_inherited()) {
    const std::scoped_lock lock(spares_->mutex);
    if (!spares_->leaves.empty()) {
      cgroup::Leaf leaf = std::move(spares_->leaves.back());
      spares_->leaves.pop_back();
      return leaf;
    }
  }
  return cgroup::Leaf::create(work_);
}

void Guest::keep_leaf(cgroup::Leaf leaf) {
  if (spares_.get_deleter().is_inherited()) return;
  const std::scoped_lock lock(spares_->mutex);
  if (spares_->leaves.size() < kMaxSpareLeaves) spares_->leaves.push_back(std::move(leaf));
}

void Guest::drop_spares() {
  const std::scoped_lock lock(spares_->mutex);
  spares_->leaves.clear();
}

Result<sys::Fd> Guest::connect(std::uint16_t port) const {
  return connect(port, std::chrono::seconds(10));
}

Result<sys::Fd> Guest::connect(std::uint16_t port, std::chrono::seconds patience) const {
  Result<sys::Fd> four = connect_inside(
      control_, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}, port, patience);
  if (four) return four;
  Result<sys::Fd> six = connect_inside(
      control_, sockaddr_in6{AF_INET6, htons(port), 0, in6addr_loopback}, port, patience);
  return six ? std::move(six) : sys::Failure(blame(four.error()));
}

}  // namespace hutch::isolation::namespaces
