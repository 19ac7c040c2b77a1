#pragma once

#include "isolation/channel/messages.hpp"
#include "isolation/namespaces/guest.hpp"

namespace hutch::isolation::vm {

/// One process's way to the agent in a guest, through the relay. It is thread-safe.
class Link {
 public:
  static constexpr std::chrono::seconds kPatience{30};

  /// `box` is the monitor's sandbox.
  Link(std::shared_ptr<namespaces::Guest> box, sys::Socket relay)
      : box_(std::move(box)), relay_(std::move(relay)) {}

  [[nodiscard]] const std::shared_ptr<namespaces::Guest>& box() const { return box_; }
  [[nodiscard]] const sys::Socket& relay() const { return relay_; }

  /// Gives the first lane. The others are `ways`, which have `fds` as their far ends.
  [[nodiscard]] Result<sys::Socket> request(const Request& request,
                                            std::vector<Tunnel::Way> ways = {},
                                            std::vector<int> fds = {}) const;

  template <class Message>
  [[nodiscard]] Result<Message> receive(const sys::Socket& lane,
                                        std::chrono::milliseconds patience = kPatience) const {
    auto received = wire::receive_reply<Message>(lane, "the virtual machine", patience);
    if (!received) return sys::Failure(explain(received.error()));
    return std::move(received->message);
  }

  template <class Message>
  [[nodiscard]] Result<Message> ask(const Request& request,
                                    std::chrono::milliseconds patience = kPatience) const {
    return receive<Message>(TRY(this->request(request)), patience);
  }

  /// Makes an error that may be the guest's safe to pass on. It is `stopped()` only if that is so.
  [[nodiscard]] Error explain(const Error& error) const;

  /// Ends the virtual machine, because the guest has sent what no agent of hutch's would.
  [[nodiscard]] sys::Failure punish() const;

 private:
  std::shared_ptr<namespaces::Guest> box_;
  sys::Socket relay_;
};

}  // namespace hutch::isolation::vm
