#include "isolation/vm/link.hpp"

#include <csignal>

#include "base/sys/text.hpp"
#include "isolation/vm/distrust.hpp"

namespace hutch::isolation::vm {

Result<sys::Socket> Link::request(const Request& request, std::vector<Tunnel::Way> ways,
                                  std::vector<int> fds) const {
  ways.insert(ways.begin(), Tunnel::Way::Packets);
  const Tunnel::Opening opening{std::move(ways), wire::encode(request)};
  return wire::request(relay_, opening, std::move(fds)).map_error([&](Error error) {
    return box_->blame(std::move(error));
  });
}

Error Link::explain(const Error& error) const {
  const Error safe = made_safe(error);
  return sys::contains(std::array{EPIPE, ECONNRESET}, safe.system_error) ? box_->blame(safe) : safe;
}

sys::Failure Link::punish() const {
  sys::signal_pidfd(box_->init(), SIGKILL);
  return sys::fail(ErrorCode::SandboxFailed,
                   "the session's virtual machine was stopped, because it sent a false answer",
                   "Its files are kept, and the next call starts it again.");
}

}  // namespace hutch::isolation::vm
