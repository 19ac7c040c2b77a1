#pragma once

#include "base/http/message.hpp"

namespace hutch::egress {

/// A company's own proxy, which the host's settings name.
struct Parent {
  http::Authority address;
  std::string authorization;  ///< For Proxy-Authorization; empty if there is none.

  /// "http://user:password@host:port/".
  static Result<Parent> parse(std::string_view url);
};

/// Whether `no_proxy` says to reach `destination` directly.
bool is_exempt(std::string_view no_proxy, const http::Authority& destination);

struct Dialed {
  sys::Fd socket;
  bool is_private = false;
  const Parent* parent = nullptr;  ///< If set, requests go to it with whole URLs.
};

/// Makes the connections out.
class Dialer {
 public:
  enum class Route : std::uint8_t { Plain, Tunnel, Direct };

  /// From this process's http_proxy, https_proxy and no_proxy.
  Result<> configure();

  /// Resolves the name once, and connects only to an address that it has checked.
  /// `PermissionDenied` is a refusal; any other error is the network's.
  [[nodiscard]] Result<Dialed> dial(const http::Authority& destination, bool may_be_private,
                                    Route route) const;

 private:
  std::optional<Parent> plain_, secure_;
  std::string exempt_;
};

}  // namespace hutch::egress
