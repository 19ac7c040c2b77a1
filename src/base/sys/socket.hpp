#pragma once

#include <sys/un.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sys/dir.hpp"

namespace hutch::sys {

/// Bytes and the descriptors that came with them.
struct Packet {
  std::string bytes;
  std::vector<Fd> fds;
};

/// One end of a Unix socket that keeps packets whole, so many threads can send on it at once.
class Socket {
 public:
  static constexpr std::size_t kMaxFds = 128;
  static constexpr std::size_t kMaxBytes = 16 << 20;

  Socket() = default;
  explicit Socket(Fd fd) : fd_(std::move(fd)) {}

  static Result<std::pair<Socket, Socket>> pair();
  static Result<Socket> listen(const Dir& dir, const std::string& name);
  static Result<Socket> connect(const Dir& dir, const std::string& name);
  [[nodiscard]] Result<Socket> accept() const;

  /// Makes a send, or a connection, give up with EAGAIN if the other end takes nothing for long.
  void limit_sending() const;

  Result<> send(std::string_view bytes, std::span<const int> fds = {}) const;

  /// Waits for a packet. Nothing means that the other end has gone.
  [[nodiscard]] Result<std::optional<Packet>> receive() const;

  [[nodiscard]] const Fd& fd() const { return fd_; }
  [[nodiscard]] int get() const { return fd_.get(); }
  explicit operator bool() const { return static_cast<bool>(fd_); }

 private:
  Fd fd_;
};

}  // namespace hutch::sys
