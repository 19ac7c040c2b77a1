#include "front/preview/domain.hpp"

#include "base/sys/text.hpp"
#include "policy/address.hpp"

namespace hutch::preview {
namespace {

/// A name has at most 253 characters, of which one label and its dot can take 64.
constexpr std::size_t kLongestDomain = 189;

/// Gives nothing for a Unix socket.
std::optional<http::Authority> tcp_address(const rest::Settings& settings) {
  const std::string& place = settings.listen;
  if (place.find(':') == std::string::npos || place.find('/') != std::string::npos)
    return std::nullopt;
  return http::Authority::parse(place, 0);
}

Result<Url> parse_pattern(const std::string& pattern) {
  std::optional<Url> url = Url::parse(pattern);
  const std::optional<std::string> name = url && url->place.host.starts_with("*.")
                                              ? policy::normalise_host(url->place.host.substr(2))
                                              : std::nullopt;
  if (!url || !name || policy::Address::parse(*name) || name->size() > kLongestDomain ||
      url->place.port == 0 || (!url->rest.empty() && url->rest != "/")) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "--preview-url " + sys::quoted(pattern) + " is not http(s)://*.DOMAIN[:PORT]",
                     "Each preview needs a host name, as in 'https://*.previews.example.net'.");
  }
  url->place.host = *name;
  return *url;
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  const std::string start = sys::lower(text.substr(0, 8));
  const bool is_secure = start == "https://";
  if (!is_secure && !start.starts_with("http://")) return std::nullopt;
  text.remove_prefix(is_secure ? 8 : 7);
  const std::size_t end = std::min(text.find_first_of("/?#"), text.size());
  const auto place = http::Authority::parse(sys::lower(text.substr(0, end)), is_secure ? 443 : 80);
  if (!place) return std::nullopt;
  return Url{is_secure, *place, std::string(text.substr(end))};
}

std::string Url::origin() const {
  std::string text = place.text();
  if (place.port == (is_secure ? 443 : 80)) text.erase(text.rfind(':'));
  return (is_secure ? "https://" : "http://") + text;
}

Result<std::optional<Domain>> Domain::choose(const std::optional<std::string>& flag,
                                             const rest::Settings& settings) {
  if (flag) {
    const Domain domain(TRY(parse_pattern(*flag)));
    TRY(domain.check_apart_from_api(settings));
    return domain;
  }
  // Browsers take any name under "localhost" for loopback. They accept no wildcard certificate for
  // it, though.
  constexpr std::array kLoopback{"127.0.0.1", "::1", "localhost"};
  const std::optional<http::Authority> address = tcp_address(settings);
  if (!address || !settings.certificate_file.empty() ||
      !sys::contains(kLoopback, policy::normalise_host(address->host).value_or("")))
    return std::nullopt;
  const Domain domain(Url{.place = {"localhost", address->port}});
  if (!domain.check_apart_from_api(settings)) return std::nullopt;
  return domain;
}

Result<> Domain::check_apart_from_api(const rest::Settings& settings) const {
  const auto overlap = [](const std::string& flag, const std::string& value) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "--preview-url overlaps " + flag + " " + sys::quoted(value),
                     "Give previews a domain that nothing else uses.");
  };
  const std::optional<http::Authority> address = tcp_address(settings);
  if (address && label_in(address->host)) return overlap("--listen", address->host);
  for (const std::string& host : settings.hosts) {
    if (label_in(host)) return overlap("--allow-host", host);
  }
  for (const std::string& origin : settings.origins) {
    const std::optional<Url> url = Url::parse(origin);
    if (url && label_in(url->place.host)) return overlap("--allow-origin", origin);
    if (origin != "null") continue;
    return sys::fail(ErrorCode::InvalidArgument,
                     "--allow-origin null would let the pages of previews call the API",
                     "Any page can send that origin from a frame. Name your own page's origin.");
  }
  // A reverse proxy that rewrites the Host header would send visitors to the API.
  if (!address && settings.token.empty()) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "--preview-url needs a bearer token, since visitors will reach this socket",
                     "Set HUTCH_TOKEN, for example to the output of `openssl rand -hex 32`.");
  }
  return {};
}

std::optional<std::string> Domain::label_in(std::string_view host) const {
  std::string name = sys::lower(host.substr(0, host.find(':')));
  if (name.ends_with('.')) name.pop_back();
  const std::string suffix = "." + base_.place.host;
  if (!name.ends_with(suffix)) return std::nullopt;
  return name.substr(0, name.size() - suffix.size());
}

std::string Domain::origin(const std::string& label, std::string_view host) const {
  Url url = base_;
  url.place.port = http::Authority::parse(host, url.place.port).value_or(url.place).port;
  url.place.host.insert(0, label + ".");
  return url.origin();
}

}  // namespace hutch::preview
