#include "policy/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "base/sys/text.hpp"

namespace hutch::policy {
namespace {

constexpr std::size_t kIpv4Offset = 12;

/// From IANA's registries of special-purpose addresses.
constexpr std::string_view kSpecialIpv4 =
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
    "192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
    "224.0.0.0/3";
constexpr std::string_view kSpecialIpv6 = "2001::/23 2001:db8::/32 2002::/16 3fff::/20";

bool in_any(const Address& address, std::string_view networks) {
  return std::ranges::any_of(sys::split(networks, " "), [&](std::string_view network) {
    const std::size_t slash = network.find('/');
    const Address base = Address::parse(network.substr(0, slash)).value_or(Address{});
    const std::size_t bits = sys::to_integer(network.substr(slash + 1)).value_or(0) +
                             (base.is_ipv4() ? 8 * kIpv4Offset : 0);
    for (std::size_t bit = 0; bit < bits; ++bit) {
      if (((address.bytes[bit / 8] ^ base.bytes[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
    }
    return true;
  });
}

Address from_ipv4(const void* four_bytes) {
  Address address;
  address.bytes[kIpv4Offset - 2] = address.bytes[kIpv4Offset - 1] = 0xff;
  std::memcpy(&address.bytes[kIpv4Offset], four_bytes, 4);
  return address;
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  // inet_aton would stop at white space and ignore the rest.
  if (text.find_first_not_of("0123456789abcdefABCDEFxX.:") != std::string_view::npos)
    return std::nullopt;
  const std::string terminated(text);
  if (in_addr four{}; inet_aton(terminated.c_str(), &four) != 0) return from_ipv4(&four);
  if (Address six; inet_pton(AF_INET6, terminated.c_str(), six.bytes.data()) == 1) return six;
  return std::nullopt;
}

bool Address::is_ipv4() const { return *this == from_ipv4(&bytes[kIpv4Offset]); }

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_ipv4() ? AF_INET : AF_INET6, &bytes[is_ipv4() ? kIpv4Offset : 0], text.data(),
            text.size());
  return text.data();
}

bool Address::is_public() const {
  if (is_ipv4() || in_any(*this, "64:ff9b::/96")) {
    return !in_any(from_ipv4(&bytes[kIpv4Offset]), kSpecialIpv4);
  }
  return in_any(*this, "2000::/3") && !in_any(*this, kSpecialIpv6);
}

std::optional<std::string> normalise_host(std::string_view host) {
  constexpr std::size_t kLongestName = 253;
  if (host.ends_with('.')) host.remove_suffix(1);
  if (const std::optional<Address> address = Address::parse(host)) return address->text();
  std::string name = sys::lower(host);
  if (name.empty() || name.size() > kLongestName ||
      ("." + name + ".").find("..") != std::string::npos ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
    return std::nullopt;
  }
  return name;
}

std::optional<std::string> normalise_path(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (!target.starts_with('/') || target.find('#') != std::string_view::npos) return std::nullopt;
  const std::string decoded = sys::percent_decode(target).value_or("\\");
  if (std::ranges::any_of(decoded,
                          [](unsigned char letter) { return letter < ' ' || letter == '\\'; }))
    return std::nullopt;
  const bool hides_separator = target.find("//") != std::string_view::npos ||
                               sys::lower(target).find("%2f") != std::string::npos;
  // Some servers decode twice, some drop ";..." from a segment, and some keep an empty segment.
  const std::string lowered = sys::lower(decoded);
  for (const char* trap : {"%2e", "%2f", "%5c", "/..;", "/.;"}) {
    if (lowered.find(trap) != std::string::npos) return std::nullopt;
  }
  if (hides_separator && (decoded + "/").find("/../") != std::string::npos) return std::nullopt;
  std::string path = sys::normalise(decoded);
  const bool names_a_folder =
      decoded.ends_with('/') || decoded.ends_with("/.") || decoded.ends_with("/..");
  if (names_a_folder && path != "/") path += '/';
  return path;
}

}  // namespace hutch::policy
