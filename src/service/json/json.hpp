#pragma once

#include <nlohmann/json.hpp>

#include "base/sys/error.hpp"

namespace hutch::json {

using Json = nlohmann::ordered_json;

inline constexpr int kMaxDepth = 64;

/// Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& value);

/// Refuses nesting past `kMaxDepth`, and objects of over 1000 members.
Result<Json> parse(std::string_view text, std::size_t max_values = SIZE_MAX);

/// A small value takes twenty times its text's memory, so a client may send only so many.
inline constexpr std::size_t kMaxRequestValues = 100'000;

/// A member, or null if there is none or `object` is not one. These never throw.
const Json& member(const Json& object, std::string_view key);
std::string text(const Json& object, std::string_view key);
std::uint64_t count(const Json& object, std::string_view key);

std::string to_base64(std::string_view bytes);
Result<std::string> from_base64(std::string_view text);

}  // namespace hutch::json
