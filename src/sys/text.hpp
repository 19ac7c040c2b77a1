#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hutch::sys {

/// The non-empty pieces between any of the `separators`. They point into `text`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

std::string_view trim(std::string_view text);

/// The number that is the whole of `text`, surrounding white space aside.
template <class Integer = std::uint64_t>
std::optional<Integer> to_integer(std::string_view text, int base = 10) {
  text = trim(text);
  Integer value{};
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, value, base);
  if (problem != std::errc{} || stop != end) return std::nullopt;
  return value;
}

/// The value on the line "KEY VALUE", as in the kernel's statistics files.
std::optional<std::string_view> field(std::string_view text, std::string_view key);

/// Whether the normalised `path` is `ancestor` or lies under it.
bool is_within(std::string_view path, std::string_view ancestor);

/// `text` on one line and safe for a terminal: control characters, bidirectional overrides and
/// bytes that are not UTF-8 are written as escapes.
std::string printable(std::string_view text);

}  // namespace hutch::sys
