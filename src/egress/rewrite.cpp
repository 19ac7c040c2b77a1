#include "egress/rewrite.hpp"

#include "base/sys/text.hpp"
#include "policy/address.hpp"

namespace hutch::egress {

std::optional<http::Authority> normalise_authority(std::string_view text,
                                                   std::uint16_t default_port) {
  const std::optional<http::Authority> authority = http::Authority::parse(text, default_port);
  const std::optional<std::string> host =
      authority ? policy::normalise_host(authority->host) : std::nullopt;
  if (!host) return std::nullopt;
  return http::Authority{*host, authority->port};
}

Result<http::Authority> take_destination(http::Head& request,
                                         const std::optional<http::Authority>& tunnel,
                                         std::uint16_t default_port) {
  constexpr std::string_view kScheme = "http://";
  std::optional<http::Authority> destination = tunnel;
  if (!tunnel && sys::lower(request.target).starts_with(kScheme)) {
    const std::size_t end =
        std::min(request.target.find_first_of("/?", kScheme.size()), request.target.size());
    destination = normalise_authority(request.target.substr(kScheme.size(), end - kScheme.size()),
                                      default_port);
    request.target.erase(0, end);
    if (!request.target.starts_with('/')) request.target.insert(0, "/");
  }
  if (!destination || !request.target.starts_with('/')) {
    return sys::fail(ErrorCode::PermissionDenied,
                     "This is a proxy. It takes CONNECT, or a whole http:// URL.");
  }
  if (request.count("host") != 1 ||
      normalise_authority(request.field("host"), default_port) != destination) {
    return sys::fail(ErrorCode::PermissionDenied,
                     "The Host header must name the host that was connected to.");
  }
  return *destination;
}

std::string without_dot_segments(std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  std::string resolved;
  for (std::size_t start = 0; start < path.size();) {
    const std::size_t end = std::min(path.find('/', start + 1), path.size());
    const std::string_view segment = path.substr(start, end - start);
    const std::string meaning = sys::percent_decode(segment).value_or("");
    if (meaning == "/..") resolved.resize(std::min(resolved.rfind('/'), resolved.size()));
    if (meaning != "/." && meaning != "/..") {
      resolved += segment;
    } else if (end == path.size()) {
      resolved += '/';
    }
    start = end;
  }
  return resolved.append(target.substr(path.size()));
}

std::optional<std::string> literal_path(std::string_view target) {
  std::string path = without_dot_segments(target.substr(0, target.find('?')));
  for (std::size_t at = 0; (at = path.find('%', at)) != std::string::npos; ++at) {
    if (sys::lower(path.substr(at, 3)) == "%2f") path.insert(at + 1, "25");
  }
  return sys::percent_decode(path);
}

}  // namespace hutch::egress
