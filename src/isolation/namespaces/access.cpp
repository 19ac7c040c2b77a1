#include "isolation/namespaces/access.hpp"

#include <fcntl.h>
#include <netinet/in.h>

#include "base/sys/child.hpp"
#include "base/wire/messages.hpp"

namespace hutch::sandbox {
namespace {

constexpr std::size_t kFirstCgroup = 3;
constexpr std::size_t kMaxSpareLeaves = 4;

template <class Address>
Result<sys::Fd> connect_inside(const sys::Socket& control, const Address& address,
                               std::uint16_t port) {
  const wire::Request request = wire::OpenSocket{std::is_same_v<Address, sockaddr_in6>};
  auto [done, fds] =
      TRY(wire::receive_reply<wire::Done>(TRY(wire::request(control, request)), "the sandbox"));
  if (fds.size() != 1) return sys::fail_errno("get a socket", {}, EBADF);
  // This also bounds the wait on a server that never accepts.
  const timeval patience{.tv_sec = 10};
  setsockopt(fds[0].get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  TRY(sys::check(
      ::connect(fds[0].get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
      "connect to the sandbox's port", std::to_string(port)));
  return std::move(fds[0]);
}

}  // namespace

Access::Access(Description description, std::vector<sys::Fd>& fds)
    : description_(std::move(description)),
      control_(std::move(fds[0])),
      init_(std::move(fds[1])),
      files_(std::move(fds[2]), description_.user) {
  for (const std::uint8_t controllers : description_.controllers) {
    cgroups_.push_back(
        {{std::move(fds[kFirstCgroup + cgroups_.size()]), "the sandbox's cgroup"}, controllers});
  }
}

Result<std::shared_ptr<Access>> Access::make(Description description, std::vector<sys::Fd> fds) {
  if (fds.size() != kFirstCgroup + description.controllers.size()) {
    return sys::fail_errno("join the sandbox", {}, EBADF);
  }
  std::shared_ptr<Access> access(new Access(std::move(description), fds));
  access->null_ = TRY(access->files_.open_own("/dev/null", O_RDONLY));
  access->tmp_ = TRY(access->files_.open_own("/tmp", O_PATH));
  access->var_tmp_ = TRY(access->files_.open_own("/var/tmp", O_PATH));
  return access;
}

Access::~Access() {
  if (getpid() == maker_) return;
  for (cgroup::Leaf& leaf : spare_) leaf.release();
}

std::vector<int> Access::descriptors() const {
  std::vector<int> fds{control_.get(), init_.get(), files_.root().get()};
  for (const cgroup::Node& node : cgroups_) fds.push_back(node.dir.fd().get());
  return fds;
}

bool Access::is_alive() const { return !sys::wait_readable(init_.get(), {}); }

Result<cgroup::Leaf> Access::take_leaf() {
  if (getpid() == maker_) {
    const std::scoped_lock lock(mutex_);
    if (!spare_.empty()) {
      cgroup::Leaf leaf = std::move(spare_.back());
      spare_.pop_back();
      if (description_.unified) leaf.take_counts();
      return leaf;
    }
  }
  return cgroup::Leaf::create(cgroups_, description_.unified, description_.user.uid);
}

void Access::keep_leaf(cgroup::Leaf leaf) {
  if (getpid() != maker_) return;
  const std::scoped_lock lock(mutex_);
  if (spare_.size() < kMaxSpareLeaves) spare_.push_back(std::move(leaf));
}

void Access::drop_leaves() {
  const std::scoped_lock lock(mutex_);
  spare_.clear();
}

Result<sys::Fd> Access::connect(std::uint16_t port) const {
  Result<sys::Fd> four =
      connect_inside(control_, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}, port);
  if (four) return four;
  Result<sys::Fd> six =
      connect_inside(control_, sockaddr_in6{AF_INET6, htons(port), 0, in6addr_loopback}, port);
  return std::move(six ? six : four);
}

}  // namespace hutch::sandbox
