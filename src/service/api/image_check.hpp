#pragma once

#include <string>
#include <string_view>

#include "hutch/error.hpp"

/// Whether model providers will accept an image. One that they refuse stays in the conversation,
/// and fails every later request. The bytes are hostile, so only their framing is read here.
namespace hutch::api {

inline constexpr std::size_t kMaxImageSide = 8000;
inline constexpr std::size_t kMaxImageBytes = (5 << 20) / 4 * 3;  ///< This is 5 MiB in base64.

/// The media type that the first bytes claim: PNG, JPEG, GIF or WebP. Otherwise it is empty.
std::string image_type(std::string_view bytes);

/// Gives the media type, or an error whose message completes "because ...".
Result<std::string> check_image(std::string_view bytes);

}  // namespace hutch::api
