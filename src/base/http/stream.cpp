#include "base/http/stream.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>

#include <array>

#include "base/sys/child.hpp"

namespace hutch::http {

sys::Failure tls_failure(const std::string& operation) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return sys::fail(ErrorCode::SystemError,
                   "cannot " + operation + ": " + (reason != nullptr ? reason : "TLS failed"));
}

Stream::Stream(int socket, std::chrono::milliseconds idle) : socket_(socket), idle_(idle) {
  const int on = 1;
  fcntl(socket, F_SETFL, O_NONBLOCK);
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

template <class Call>
Result<std::size_t> Stream::complete(short events, const char* operation, Call call) {
  while (true) {
    if (tls_) ERR_clear_error();
    const long returned = call();
    if (returned > 0 || (returned == 0 && !tls_)) return returned;
    if (tls_) {
      const int reason = SSL_get_error(tls_.get(), static_cast<int>(returned));
      if (reason == SSL_ERROR_ZERO_RETURN) return 0;
      if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE)
        return tls_failure(operation);
      events = reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (errno != EAGAIN && errno != EINTR) {
      return sys::fail_errno(operation);
    }
    TRY(await(events, operation));
  }
}

Result<> Stream::await(short events, const char* operation) const {
  const sys::Instant until = std::min(deadline_, sys::Clock::now() + idle_);
  pollfd wait{socket_, events, 0};
  while (true) {
    const sys::Instant next =
        gives_up_ ? std::min(until, sys::Clock::now() + std::chrono::seconds(1)) : until;
    if (sys::retry([&] { return poll(&wait, 1, sys::poll_timeout(next)); }) > 0) return {};
    if (next == until) return sys::fail_errno(operation, {}, ETIMEDOUT);
    if (gives_up_()) return sys::fail_errno(operation, {}, ECONNABORTED);
  }
}

Result<> Stream::secure(Tls tls) {
  tls_ = std::move(tls);
  if (!tls_ || SSL_set_fd(tls_.get(), socket_) != 1) return tls_failure("set up TLS");
  SSL_set_options(tls_.get(), SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  const char* operation = "complete the TLS handshake";
  if (TRY(complete(POLLIN, operation, [&] { return SSL_do_handshake(tls_.get()); })) > 0) return {};
  return sys::fail_errno(operation, {}, ECONNRESET);
}

Result<std::size_t> Stream::read(std::span<char> buffer) {
  return complete(POLLIN, "read from the connection", [&]() -> long {
    return tls_ ? SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size()))
                : recv(socket_, buffer.data(), buffer.size(), 0);
  });
}

Result<std::size_t> Stream::write_some(std::string_view bytes) {
  const std::size_t count = TRY(complete(POLLOUT, "write to the connection", [&]() -> long {
    return tls_ ? SSL_write(tls_.get(), bytes.data(),
                            static_cast<int>(std::min<std::size_t>(bytes.size(), 1 << 20)))
                : send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }));
  if (count == 0) return sys::fail_errno("write to the connection", {}, EPIPE);
  return count;
}

Result<> Stream::write(std::string_view bytes) {
  while (!bytes.empty()) bytes.remove_prefix(TRY(write_some(bytes)));
  return {};
}

bool Stream::has_input(sys::Instant deadline) const {
  return (tls_ && SSL_has_pending(tls_.get()) == 1) || sys::wait_readable(socket_, deadline);
}

std::string Stream::peek() const {
  std::array<char, 16> first;
  const long count = tls_ ? SSL_peek(tls_.get(), first.data(), first.size())
                          : recv(socket_, first.data(), first.size(), MSG_PEEK);
  return {first.data(), static_cast<std::size_t>(std::max(0L, count))};
}

bool Stream::peer_has_gone() const {
  pollfd wait{socket_, POLLRDHUP, 0};
  return poll(&wait, 1, 0) > 0;
}

void Stream::close() {
  if (tls_ && SSL_is_init_finished(tls_.get()) == 1) SSL_shutdown(tls_.get());
  shutdown(socket_, SHUT_WR);
  const sys::Instant deadline = sys::Clock::now() + std::chrono::seconds(1);
  std::array<char, 16 << 10> ignored;
  while (sys::Clock::now() < deadline && sys::wait_readable(socket_, deadline) &&
         recv(socket_, ignored.data(), ignored.size(), 0) > 0) {
  }
}

}  // namespace hutch::http
