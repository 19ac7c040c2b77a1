#pragma once

#include "base/http/message.hpp"

/// What the proxy reads out of a message's head, and changes in it.
namespace hutch::egress {

std::optional<http::Authority> normalise_authority(std::string_view text,
                                                   std::uint16_t default_port);

/// Where a request is going, if all that it says on that agrees. Its target is left as a path.
/// `tunnel` is where the CONNECT around it led.
Result<http::Authority> take_destination(http::Head& request,
                                         const std::optional<http::Authority>& tunnel,
                                         std::uint16_t default_port);

/// With "." and ".." resolved and its escapes kept, so that the server sees the path that was
/// matched.
std::string without_dot_segments(std::string_view target);

/// The path as a server reads it that keeps "%2f" and empty segments.
std::optional<std::string> literal_path(std::string_view target);

}  // namespace hutch::egress
