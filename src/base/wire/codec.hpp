#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/sys/child.hpp"
#include "base/sys/socket.hpp"

/// Lists the members of a message, in the order that they travel.
#define WIRE_FIELDS(...) \
  auto fields() { return std::tie(__VA_ARGS__); }

/// Messages between the processes of one build of hutch. The encoding is no stored format: only
/// a cache, which can be made again, may use it.
namespace hutch::wire {

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Visits every scalar and string of a value, in order. `Stream` writes or reads them.
template <class Stream>
class Walker {
 public:
  explicit Walker(Stream& stream) : stream_(stream) {}

  template <Scalar T>
  void operator()(T& value) {
    stream_.bytes(&value, sizeof value);
  }

  void operator()(bool& value) { value = size(value ? 1 : 0) != 0; }

  template <class Rep, class Period>
  void operator()(std::chrono::duration<Rep, Period>& value) {
    stream_.bytes(&value, sizeof value);
  }

  void operator()(std::string& text) {
    text.resize(stream_.bound(size(text.size())));
    stream_.bytes(text.data(), text.size());
  }

  template <class T>
  void operator()(std::vector<T>& items) {
    const std::size_t count = stream_.bound(size(items.size()));
    // Grown one by one, so that a false count cannot claim much memory.
    for (std::size_t index = 0; index < count && stream_.good(); ++index) {
      (*this)(index < items.size() ? items[index] : items.emplace_back());
    }
  }

  void operator()(std::map<std::string, std::string>& items) {
    const std::size_t count = stream_.bound(size(items.size()));
    auto next = items.begin();
    const bool is_read = next == items.end();
    for (std::size_t index = 0; index < count && stream_.good(); ++index) {
      std::pair<std::string, std::string> item;
      if (!is_read) item = *next++;
      all(item.first, item.second);
      if (is_read) items.insert(std::move(item));
    }
  }

  template <class T>
  void operator()(std::optional<T>& value) {
    if (size(value ? 1 : 0) != 0) (*this)(value ? *value : value.emplace(T()));
  }

  template <class... Kinds>
  void operator()(std::variant<Kinds...>& value) {
    const std::size_t chosen = size(value.index());
    if (chosen >= sizeof...(Kinds)) stream_.bound(SIZE_MAX);
    std::size_t index = 0;
    ((index++ == chosen ? alternative<Kinds>(value) : void()), ...);
  }

  void operator()(Error& error) { all(error.code, error.message, error.hint, error.system_error); }

  template <class T>
  requires std::is_class_v<T>
  void operator()(T& message) {
    if constexpr (!std::is_empty_v<T>) {
      std::apply([&](auto&... members) { all(members...); }, fields_of(message));
    }
  }

 private:
  void all(auto&... members) { ((*this)(members), ...); }

  std::size_t size(std::size_t known) {
    auto value = static_cast<std::uint32_t>(known);
    (*this)(value);
    return value;
  }

  template <class Kind>
  void alternative(auto& value) {
    (*this)(std::holds_alternative<Kind>(value) ? std::get<Kind>(value)
                                                : value.template emplace<Kind>());
  }

  /// A type that cannot list its own members has `wire_fields(T&)` beside it.
  static auto fields_of(auto& message) {
    if constexpr (requires { message.fields(); }) {
      return message.fields();
    } else {
      return wire_fields(message);
    }
  }

  Stream& stream_;
};

struct Writer {
  std::string out;

  void bytes(const void* data, std::size_t size) {
    out.append(static_cast<const char*>(data), size);
  }
  static std::size_t bound(std::size_t count) { return count; }
  static bool good() { return true; }
};

struct Reader {
  std::string_view rest;
  bool failed = false;

  void bytes(void* data, std::size_t size) {
    size = bound(size);
    if (size > 0) std::memcpy(data, rest.data(), size);
    rest.remove_prefix(size);
  }
  std::size_t bound(std::size_t count) {
    failed |= count > rest.size();
    return failed ? 0 : count;
  }
  [[nodiscard]] bool good() const { return !failed; }
};

template <class Message>
std::string encode(const Message& message) {
  Writer writer;
  Walker<Writer>{writer}(const_cast<Message&>(message));
  return std::move(writer.out);
}

/// Safe on any bytes. An enumeration may come back with a value that it does not name.
template <class Message>
Result<Message> decode(std::string_view bytes) {
  Message message{};
  Reader reader{bytes};
  Walker<Reader>{reader}(message);
  if (reader.failed || !reader.rest.empty()) {
    return sys::Failure(Error{ErrorCode::SandboxFailed, "a hutch process sent a malformed message",
                              "Check that hutch and its helpers come from the same release.",
                              EPROTO});
  }
  return message;
}

template <class Message>
struct Received {
  Message message;
  std::vector<sys::Fd> fds;
};

/// Waits for a message. `peer` names the sender, for when it has gone.
template <class Message>
Result<Received<Message>> receive(const sys::Socket& socket, std::string_view peer) {
  std::optional<sys::Packet> packet = TRY(socket.receive());
  if (!packet) {
    return sys::Failure(
        Error{ErrorCode::SandboxFailed, std::string(peer) + " has gone", {}, EPIPE});
  }
  return Received<Message>{TRY(decode<Message>(packet->bytes)), std::move(packet->fds)};
}

/// What was asked for, or why not.
template <class Message>
using Reply = std::variant<Message, Error>;

template <class Message>
Result<> reply(const sys::Socket& socket, const Result<Message>& result,
               std::span<const int> fds = {}) {
  if (!result) return socket.send(encode(Reply<Message>(result.error())));
  return socket.send(encode(Reply<Message>(*result)), fds);
}

/// How long a process may take to answer. Starting a sandbox on a busy host can take seconds.
inline constexpr std::chrono::seconds kReplyPatience{60};

/// If `peer` says nothing in time, the error has ETIMEDOUT.
template <class Message>
Result<Received<Message>> receive_reply(const sys::Socket& socket, std::string_view peer,
                                        std::chrono::milliseconds patience = kReplyPatience) {
  if (!sys::wait_readable(socket.get(), sys::Clock::now() + patience)) {
    return sys::Failure(Error{ErrorCode::SessionBusy, std::string(peer) + " does not answer",
                              "If it stays so, stop the session. The next command starts it again.",
                              ETIMEDOUT});
  }
  auto received = TRY(receive<Reply<Message>>(socket, peer));
  if (auto* error = std::get_if<Error>(&received.message)) return sys::Failure(std::move(*error));
  return Received<Message>{std::get<Message>(std::move(received.message)), std::move(received.fds)};
}

/// Sends a request with a socket of its own for the reply, as its first descriptor. So any number
/// of threads and forked processes can share `socket`, with no lock.
template <class Request>
Result<sys::Socket> request(const sys::Socket& socket, const Request& message,
                            std::vector<int> fds = {}) {
  auto [ours, theirs] = TRY(sys::Socket::pair());
  fds.insert(fds.begin(), theirs.get());
  TRY(socket.send(encode(message), fds));
  return std::move(ours);
}

struct Done {};

}  // namespace hutch::wire
