#include "service/api/image_check.hpp"

#include <array>
#include <optional>

#include <boost/crc.hpp>

#include "base/sys/error.hpp"

namespace hutch::api {
namespace {

struct Sides {
  std::size_t width = 0;
  std::size_t height = 0;
};

/// Bytes past the end read as zero.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian) {
  std::size_t number = 0;
  for (std::size_t index = 0; index < size && at + size <= bytes.size(); ++index)
    number = number << 8 |
             static_cast<unsigned char>(bytes[at + (big_endian ? index : size - 1 - index)]);
  return number;
}

// Each of these gives nothing for a file that is cut short or damaged.

std::optional<Sides> sides_of_png(std::string_view bytes) {
  constexpr std::size_t kFraming = 12;  // A chunk's length, type and checksum.
  bool has_pixels = false;
  for (std::size_t at = 8; at + kFraming <= bytes.size();) {
    const std::size_t size = number_at(bytes, at, 4, true);
    if (at + kFraming + size > bytes.size()) break;
    boost::crc_32_type checksum;
    checksum.process_bytes(&bytes[at + 4], size + 4);
    if (checksum.checksum() != number_at(bytes, at + 8 + size, 4, true)) break;
    const std::string_view type = bytes.substr(at + 4, 4);
    has_pixels |= type == "IDAT";
    if (type == "IEND" && has_pixels && bytes.substr(12, 4) == "IHDR")
      return Sides{number_at(bytes, 16, 4, true), number_at(bytes, 20, 4, true)};
    at += kFraming + size;
  }
  return std::nullopt;
}

std::optional<Sides> sides_of_jpeg(std::string_view bytes) {
  constexpr std::size_t kStartOfScan = 0xffda;
  std::optional<Sides> sides;
  for (std::size_t at = 2; at + 4 <= bytes.size() && bytes[at] == '\xff';) {
    const std::size_t marker = number_at(bytes, at, 2, true);
    if (marker == kStartOfScan)
      return bytes.find("\xff\xd9", at) == std::string_view::npos ? std::nullopt : sides;
    // A frame's header, for the baseline, extended and progressive kinds.
    if (marker >= 0xffc0 && marker <= 0xffc2)
      sides = {number_at(bytes, at + 7, 2, true), number_at(bytes, at + 5, 2, true)};
    at += marker == 0xffff ? 1 : 2 + number_at(bytes, at + 2, 2, true);
  }
  return std::nullopt;
}

std::optional<Sides> sides_of_gif(std::string_view bytes) {
  if (!bytes.ends_with({"\0;", 2})) return std::nullopt;
  return Sides{number_at(bytes, 6, 2, false), number_at(bytes, 8, 2, false)};
}

std::optional<Sides> sides_of_webp(std::string_view bytes) {
  constexpr std::size_t kFourteenBits = 0x3fff;
  const auto number = [&](std::size_t at, std::size_t size) {
    return number_at(bytes, at, size, false);
  };
  if (number(4, 4) + 8 > bytes.size()) return std::nullopt;
  const std::string_view kind = bytes.substr(12, 4);
  if (kind == "VP8X") return Sides{number(24, 3) + 1, number(27, 3) + 1};
  if (kind == "VP8 ") return Sides{number(26, 2) & kFourteenBits, number(28, 2) & kFourteenBits};
  if (kind != "VP8L") return std::nullopt;
  return Sides{(number(21, 4) & kFourteenBits) + 1, (number(21, 4) >> 14 & kFourteenBits) + 1};
}

struct ImageFormat {
  std::string_view start;
  const char* type;
  std::optional<Sides> (*sides)(std::string_view);
};

const ImageFormat* format_of(std::string_view bytes) {
  static constexpr std::array<ImageFormat, 5> kFormats{
      {{"\x89PNG\r\n\x1a\n", "image/png", sides_of_png},
       {"\xff\xd8\xff", "image/jpeg", sides_of_jpeg},
       {"GIF87a", "image/gif", sides_of_gif},
       {"GIF89a", "image/gif", sides_of_gif},
       {"RIFF", "image/webp", sides_of_webp}}};
  if (bytes.starts_with("RIFF") && bytes.substr(0, 12).rfind("WEBP") != 8) return nullptr;
  for (const ImageFormat& format : kFormats) {
    if (bytes.starts_with(format.start)) return &format;
  }
  return nullptr;
}

}  // namespace

std::string image_type(std::string_view bytes) {
  const ImageFormat* format = format_of(bytes);
  return format != nullptr ? format->type : "";
}

Result<std::string> check_image(std::string_view bytes) {
  const ImageFormat* format = format_of(bytes);
  if (format == nullptr)
    return sys::fail(ErrorCode::InvalidArgument, "it is not a PNG, JPEG, GIF or WebP");
  if (bytes.size() > kMaxImageBytes)
    return sys::fail(ErrorCode::TooLarge, "it is larger than 5MiB in base64");
  const std::optional<Sides> sides = format->sides(bytes);
  if (!sides || sides->width == 0 || sides->height == 0)
    return sys::fail(ErrorCode::InvalidArgument, "it is cut short or damaged");
  if (std::max(sides->width, sides->height) > kMaxImageSide)
    return sys::fail(ErrorCode::TooLarge, "it has more than 8,000 pixels a side");
  return format->type;
}

}  // namespace hutch::api
