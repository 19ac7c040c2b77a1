#include "egress/dial.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <openssl/evp.h>
#include <poll.h>

#include <cstring>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "policy/address.hpp"

namespace hutch::egress {
namespace {

using policy::Address;

constexpr std::chrono::seconds kConnectTime{10};

Result<std::vector<Address>> resolve(const std::string& host) {
  if (const std::optional<Address> literal = Address::parse(host)) return std::vector{*literal};
  const addrinfo wanted{
      .ai_flags = AI_V4MAPPED | AI_ALL, .ai_family = AF_INET6, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &wanted, &first) != 0) {
    return sys::fail(ErrorCode::NotFound, "cannot resolve " + host);
  }
  const http::Owned<addrinfo, freeaddrinfo> list(first);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back();
    std::memcpy(address.bytes.data(),
                &reinterpret_cast<const sockaddr_in6*>(entry->ai_addr)->sin6_addr,
                address.bytes.size());
  }
  return addresses;
}

Result<sys::Fd> connect_to(const Address& address, std::uint16_t port) {
  sockaddr_in four{AF_INET, htons(port)};
  sockaddr_in6 six{AF_INET6, htons(port)};
  std::memcpy(&four.sin_addr, &address.bytes[12], sizeof four.sin_addr);
  std::memcpy(&six.sin6_addr, address.bytes.data(), sizeof six.sin6_addr);
  const auto* generic = address.is_ipv4() ? reinterpret_cast<const sockaddr*>(&four)
                                          : reinterpret_cast<const sockaddr*>(&six);
  sys::Fd fd = TRY(
      sys::Fd::adopt(socket(generic->sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0), "make a socket"));
  if (connect(fd.get(), generic, address.is_ipv4() ? sizeof four : sizeof six) < 0 &&
      errno != EINPROGRESS) {
    return sys::fail_errno("connect");
  }
  pollfd wait{fd.get(), POLLOUT, 0};
  int problem = ETIMEDOUT;
  socklen_t size = sizeof problem;
  if (poll(&wait, 1, sys::poll_timeout(sys::Clock::now() + kConnectTime)) > 0)
    getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &problem, &size);
  if (problem != 0) return sys::fail_errno("connect", {}, problem);
  return fd;
}

Result<Dialed> connect_to_any(const std::vector<Address>& addresses, std::uint16_t port) {
  Error last;
  for (const Address& address : addresses) {
    Result<sys::Fd> socket = connect_to(address, port);
    if (socket) return Dialed{*std::move(socket), !address.is_public()};
    last = {.message = socket.error().message};
  }
  return sys::Failure(last);
}

Result<> open_tunnel(const sys::Fd& socket, const Parent& parent,
                     const http::Authority& destination) {
  http::Stream stream(socket.get(), 3 * kConnectTime);
  http::Head request{"CONNECT", destination.text(), 0, {{"Host", destination.text()}}};
  if (!parent.authorization.empty())
    request.fields.emplace_back("Proxy-Authorization", parent.authorization);
  TRY(stream.write(request.text()));
  const unsigned status = TRY(http::Reader(stream).response(true)).status;
  if (status / 100 == 2) return {};
  return sys::fail(ErrorCode::SystemError,
                   "the host's own proxy answered " + std::to_string(status));
}

std::string setting(const char* lower_name, const char* upper_name) {
  const std::string value = sys::own_variable(lower_name);
  return value.empty() ? sys::own_variable(upper_name) : value;
}

}  // namespace

Result<Parent> Parent::parse(std::string_view url) {
  // The URL may have a password in it, so it is not repeated.
  const auto unusable = sys::fail(ErrorCode::HostNotReady,
                                  "the host's http_proxy or https_proxy is not an http:// URL");
  if (sys::lower(url).starts_with("http://")) url.remove_prefix(std::strlen("http://"));
  if (url.find("://") != std::string_view::npos) return unusable;
  const std::size_t at = url.rfind('@');
  const std::string_view place = url.substr(at + 1);
  const auto address = http::Authority::parse(place.substr(0, place.find('/')), 80);
  const auto login = sys::percent_decode(at == std::string_view::npos ? "" : url.substr(0, at));
  if (!address || !login) return unusable;
  if (login->empty()) return Parent{*address};
  std::string encoded(2 * login->size() + 4, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(login->data()),
                                 static_cast<int>(login->size())));
  return Parent{*address, "Basic " + encoded};
}

bool is_exempt(std::string_view no_proxy, const http::Authority& destination) {
  return std::ranges::any_of(sys::split(no_proxy, ", "), [&](std::string_view entry) {
    if (entry == "*") return true;
    entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
    const auto exempt = Address::parse(entry)
                            ? http::Authority{std::string(entry), destination.port}
                            : http::Authority::parse(entry, destination.port);
    const auto host = exempt ? policy::normalise_host(exempt->host) : std::nullopt;
    return host && exempt->port == destination.port &&
           ("." + destination.host).ends_with("." + *host);
  });
}

Result<> Dialer::configure() {
  if (const std::string url = setting("http_proxy", "HTTP_PROXY"); !url.empty())
    plain_ = TRY(Parent::parse(url));
  if (const std::string url = setting("https_proxy", "HTTPS_PROXY"); !url.empty())
    secure_ = TRY(Parent::parse(url));
  exempt_ = setting("no_proxy", "NO_PROXY");
  return {};
}

Result<Dialed> Dialer::dial(const http::Authority& destination, bool may_be_private,
                            Route route) const {
  Result<std::vector<Address>> addresses = resolve(destination.host);
  if (addresses && !may_be_private) {
    std::erase_if(*addresses, [](const Address& address) { return !address.is_public(); });
    if (addresses->empty()) {
      return sys::fail(ErrorCode::PermissionDenied,
                       "This host has a private address, which its rule does not allow.");
    }
  }
  const std::optional<Parent>& parent = route == Route::Plain ? plain_ : secure_;
  if (!parent || route == Route::Direct || is_exempt(exempt_, destination)) {
    return connect_to_any(TRY(std::move(addresses)), destination.port);
  }
  // The parent resolves the name again, and may be the only one that can.
  Dialed dialed = TRY(connect_to_any(TRY(resolve(parent->address.host)), parent->address.port));
  dialed.is_private = may_be_private;
  if (route == Route::Plain) dialed.parent = &*parent;
  if (route == Route::Tunnel) TRY(open_tunnel(dialed.socket, *parent, destination));
  return dialed;
}

}  // namespace hutch::egress
