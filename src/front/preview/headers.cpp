#include "front/preview/headers.hpp"

#include "base/http/hop.hpp"
#include "base/sys/text.hpp"
#include "front/preview/domain.hpp"

namespace hutch::preview {
namespace {

/// What a reverse proxy says of the visitor and the public address. The sandbox has no need to
/// learn who visits, and frameworks refuse a forwarded host that differs from the Origin.
bool describes_visitor(const std::string& name) {
  constexpr std::array kNames{"forwarded", "via", "x-real-ip", "true-client-ip"};
  return name.starts_with("x-forwarded-") || name.starts_with("cf-") || sys::contains(kNames, name);
}

/// Whether a response's field could act on more than the preview's own origin.
bool reaches_beyond_preview(const std::string& name) {
  constexpr std::array kNames{
      // It clears the cookies of the whole registered domain.
      "clear-site-data",
      // An old form of Set-Cookie, with its own syntax for a domain.
      "set-cookie2",
      // These tell a reverse proxy to send one of its own files or internal routes.
      "x-sendfile", "x-sendfile2", "x-lighttpd-send-file", "x-reproxy-url"};
  return sys::contains(kNames, name) ||
         (name.starts_with("x-accel-") && name != "x-accel-buffering");
}

void erase_fields(http::Head& head, bool (*matches)(const std::string& name)) {
  std::erase_if(head.fields, [&](const auto& field) { return matches(sys::lower(field.first)); });
}

void set_field(http::Head& head, const std::string& name, const std::string& value) {
  head.erase(name);
  head.fields.emplace_back(name, value);
}

/// With no Domain attribute, a cookie goes back only to the host that set it.
std::string without_domain(std::string_view cookie) {
  const std::size_t end = std::min(cookie.find(';'), cookie.size());
  std::string kept(cookie.substr(0, end));
  for (const std::string_view attribute : sys::split(cookie.substr(end), ";")) {
    if (sys::lower(sys::trim(attribute.substr(0, attribute.find('=')))) != "domain")
      kept.append(";").append(attribute);
  }
  return kept;
}

/// `location`, with the preview's origin in place of the server's own idea of its address.
std::string outside_location(const std::string& location, const Ends& ends) {
  constexpr std::array kLocal{"localhost", "127.0.0.1", "0.0.0.0", "::1", "::"};
  const auto url = Url::parse(location.starts_with("//") ? "http:" + location : location);
  const bool is_own = url && url->place.port == ends.port && sys::contains(kLocal, url->place.host);
  return is_own ? ends.origin + url->rest : location;
}

}  // namespace

bool asks_for_websocket(const http::Head& request) {
  return request.method == "GET" && !request.has_body && !request.is_old &&
         sys::lower(request.field("upgrade")) == "websocket";
}

http::Head request_for_sandbox(http::Head request, const Ends& ends) {
  const bool upgrades = asks_for_websocket(request);
  http::prepare_for_next_hop(request, request.has_body && !request.length);
  erase_fields(request, describes_visitor);
  const std::string host = "localhost:" + std::to_string(ends.port);
  for (auto& [name, value] : request.fields) {
    const std::string lowered = sys::lower(name);
    if (lowered == "host") value = host;
    // Another site's origin stays as it is, so that the server's own checks still refuse it.
    if ((lowered == "origin" || lowered == "referer") &&
        (value == ends.origin || value.starts_with(ends.origin + "/")))
      value.replace(0, ends.origin.size(), "http://" + host);
  }
  // Each request has a connection of its own, so nothing that follows a response is ever read.
  set_field(request, "Connection", upgrades ? "Upgrade" : "close");
  if (upgrades) set_field(request, "Upgrade", "websocket");
  return request;
}

http::Head response_for_visitor(http::Head response, const Ends& ends, bool chunked) {
  // The length is written afresh, and only where every recipient agrees on what it means.
  response.erase("content-length");
  if (response.status == 101 || response.status == 204 || response.status == 304)
    response.length.reset();
  http::prepare_for_next_hop(response, chunked);
  erase_fields(response, reaches_beyond_preview);
  for (auto& [name, value] : response.fields) {
    const std::string lowered = sys::lower(name);
    if (lowered == "set-cookie") value = without_domain(value);
    if (lowered == "location" || lowered == "content-location")
      value = outside_location(value, ends);
  }
  // The address is the secret. "no-referrer" would also blank the Origin of the page's own forms.
  set_field(response, "Referrer-Policy", "same-origin");
  set_field(response, "X-Robots-Tag", "noindex, nofollow");
  if (response.status == 101) {
    set_field(response, "Connection", "Upgrade");
    set_field(response, "Upgrade", "websocket");
  }
  return response;
}

}  // namespace hutch::preview
