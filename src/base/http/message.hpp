#pragma once

#include <optional>
#include <vector>

#include "base/http/stream.hpp"

/// HTTP/1.1. Boost.Beast parses it, behind this interface.
namespace hutch::http {

inline constexpr std::uint32_t kMaxHead = 32 << 10;

struct Head {
  std::string method;  ///< Of a request.
  std::string target;
  unsigned status = 0;  ///< Of a response.
  std::vector<std::pair<std::string, std::string>> fields;
  std::optional<std::uint64_t> length;
  bool has_body = false;
  bool keep_alive = false;
  bool is_old = false;  ///< HTTP/1.0, which has no chunks.

  /// In any letter case. Empty if there is none.
  [[nodiscard]] std::string field(std::string_view name) const;
  [[nodiscard]] std::size_t count(std::string_view name) const;
  void erase(std::string_view name);

  /// The first line, the fields as they are, and the blank line.
  [[nodiscard]] std::string text() const;
};

/// Reads messages from a stream, one after another.
class Reader {
 public:
  explicit Reader(Stream& stream);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  /// Nothing if the stream ends first. `TooLarge` and `InvalidArgument` are the peer's fault.
  Result<std::optional<Head>> request();
  Result<Head> response(bool to_head);

  /// More of the body, as it comes, with its framing taken off. 0 is the end.
  Result<std::size_t> body(std::span<char> buffer);
  [[nodiscard]] bool body_is_done() const;

  /// What has been read from the stream and not yet parsed.
  [[nodiscard]] std::string_view unparsed() const;

 private:
  class Parsers;
  std::unique_ptr<Parsers> parsers_;
};

/// One chunk. An empty one ends the body.
std::string chunk(std::string_view bytes);

struct Authority {
  std::string host;
  std::uint16_t port = 0;

  /// "host", "host:port" or "[::1]:port".
  static std::optional<Authority> parse(std::string_view text, std::uint16_t default_port);
  [[nodiscard]] std::string text() const;
  bool operator==(const Authority&) const = default;
};

}  // namespace hutch::http
