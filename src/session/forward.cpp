#include "hutch/forward.hpp"

#include "base/sys/connections.hpp"
#include "base/sys/listener.hpp"
#include "base/sys/relay.hpp"

namespace hutch {

class Forward::Relay {
 public:
  Relay(Session session, sys::Fd listener, std::uint16_t port, std::uint16_t local_port)
      : local_port(local_port),
        session_(std::move(session)),
        listener_(std::move(listener)),
        port_(port),
        acceptor_([this] { accept_all(); }) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() {
    shutdown(listener_.get(), SHUT_RDWR);
    acceptor_.join();
  }

  const std::uint16_t local_port;

 private:
  static constexpr std::size_t kMaxConnections = 128;

  void accept_all() {
    sys::block_signals();
    while (true) {
      sys::Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!client && errno == EINVAL) return;
      if (!client) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (client)
        connections_.try_to_serve(client, [this](const sys::Fd& accepted) { serve(accepted); });
    }
  }

  void serve(const sys::Fd& client) {
    const sys::Fd server(session_.connect(port_).value_or(-1));
    if (server) sys::relay(client.get(), server.get(), std::chrono::hours(1));
  }

  Session session_;
  sys::Fd listener_;
  std::uint16_t port_;
  sys::Connections connections_{kMaxConnections};
  std::thread acceptor_;
};

Result<Forward> Forward::open(const Session& session, std::uint16_t port,
                              std::uint16_t local_port) {
  sys::Fd listener =
      TRY(sys::listen_on_loopback(local_port, SOCK_STREAM, "port " + std::to_string(local_port)));
  local_port = TRY(sys::port_of(listener));
  return Forward(std::make_unique<Relay>(session, std::move(listener), port, local_port));
}

Forward::Forward(std::unique_ptr<Relay> relay) : relay_(std::move(relay)) {}
Forward::Forward(Forward&&) noexcept = default;
Forward& Forward::operator=(Forward&&) noexcept = default;
Forward::~Forward() = default;

std::uint16_t Forward::port() const { return relay_->local_port; }

}  // namespace hutch
