#pragma once

#include <openssl/ssl.h>

#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "base/sys/clock.hpp"
#include "base/sys/fd.hpp"

namespace hutch::http {

template <class T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;

using Tls = Owned<SSL, SSL_free>;
using TlsContext = Owned<SSL_CTX, SSL_CTX_free>;

/// OpenSSL's last error on this thread, as "cannot OPERATION: REASON".
sys::Failure tls_failure(const std::string& operation);

/// A socket, perhaps with TLS on it, on which nothing waits for ever. It does not own the socket.
class Stream {
 public:
  Stream(int socket, std::chrono::milliseconds idle);

  [[nodiscard]] int socket() const { return socket_; }
  [[nodiscard]] bool is_secure() const { return tls_ != nullptr; }

  /// Replaces the limit on each pause, and gives the old one.
  std::chrono::milliseconds set_idle(std::chrono::milliseconds idle) {
    return std::exchange(idle_, idle);
  }

  /// A limit on the whole of what follows, besides the one on each pause.
  void set_deadline(sys::Instant deadline) { deadline_ = deadline; }

  /// `question` is asked after each second of a wait, which a yes ends with ECONNABORTED.
  void give_up_when(std::function<bool()> question) { gives_up_ = std::move(question); }

  /// `tls` has been told whether it is the client or the server.
  Result<> secure(Tls tls);

  /// 0 is the end.
  Result<std::size_t> read(std::span<char> buffer);
  Result<> write(std::string_view bytes);

  /// Writes at least one byte. If it times out, it may be called again with the very same `bytes`.
  Result<std::size_t> write_some(std::string_view bytes);

  /// Whether a read would not have to wait, by `deadline`.
  [[nodiscard]] bool has_input(sys::Instant deadline) const;

  /// The first few of the bytes that are waiting to be read. It does not wait.
  [[nodiscard]] std::string peek() const;
  [[nodiscard]] bool peer_has_gone() const;

  /// Ends the writing side, and waits a moment for the peer's, so that a last reply is not reset.
  void close();

 private:
  /// Repeats a call, plain or OpenSSL's, until it stops asking to wait.
  template <class Call>
  Result<std::size_t> complete(short events, const char* operation, Call call);
  [[nodiscard]] Result<> await(short events, const char* operation) const;

  int socket_;
  std::chrono::milliseconds idle_;
  sys::Instant deadline_ = sys::kNever;
  std::function<bool()> gives_up_;
  Tls tls_;
};

}  // namespace hutch::http
