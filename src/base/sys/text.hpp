#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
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

/// `path` with no ".", ".." or repeated slash, by its text alone. A relative one starts at `base`.
std::string normalise(std::string_view path, std::string_view base = "/");

/// What comes before and after the last slash of a normalised path.
std::string parent_of(std::string_view path);
std::string name_of(std::string_view path);

template <class Range>
std::string join(const Range& pieces, std::string_view separator) {
  std::string joined;
  bool first = true;
  for (const auto& piece : pieces) {
    if (!std::exchange(first, false)) joined += separator;
    joined += piece;
  }
  return joined;
}

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

/// ASCII letters in lower case.
std::string lower(std::string_view text);

/// `text`, less the byte order mark that some editors put first.
std::string_view without_bom(std::string_view text);

/// The null-terminated array that exec takes. It points into `strings`.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

/// The size of the UTF-8 character that starts `text`, or 0 if there is none.
std::size_t character_size(std::string_view text);

/// With "%XX" decoded; nothing if one is malformed.
std::optional<std::string> percent_decode(std::string_view text);

/// `text` with U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);

/// `text` in quotes for a message: printable, and cut if it is long.
std::string quoted(std::string_view text);

/// `text` on one line and safe for a terminal: control characters, bidirectional overrides and
/// bytes that are not UTF-8 are written as escapes.
std::string printable(std::string_view text);

/// Quotes `text` if it needs it, so that a command in a hint can be pasted into a shell.
std::string shell_word(const std::string& text);

}  // namespace hutch::sys
