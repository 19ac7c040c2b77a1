#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hutch::policy {

/// An IPv6 address. An IPv4 one is held in its mapped form, so that each has one spelling.
struct Address {
  std::array<std::uint8_t, 16> bytes{};

  /// Takes every spelling that the C library does: "0x7f.1", "2130706433", "[::ffff:127.0.0.1]".
  static std::optional<Address> parse(std::string_view text);

  [[nodiscard]] bool is_ipv4() const;
  [[nodiscard]] std::string text() const;

  /// False for loopback, private, link-local, multicast and reserved addresses, and for any
  /// IPv6 address that stands for such an IPv4 one.
  [[nodiscard]] bool is_public() const;

  bool operator==(const Address&) const = default;
};

/// The one spelling of a host name or address, or nothing if it is neither.
std::optional<std::string> normalise_host(std::string_view host);

/// The path of a request with escapes decoded and "." and ".." resolved, or nothing if servers
/// disagree on what it means. The query is dropped.
std::optional<std::string> normalise_path(std::string_view target);

}  // namespace hutch::policy
