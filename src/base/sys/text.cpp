#include "base/sys/text.hpp"

#include <algorithm>

#include <boost/locale/utf.hpp>

namespace hutch::sys {
namespace {

struct Character {
  char32_t code;
  std::size_t size;
};

std::optional<Character> decode_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  auto next = text.begin();
  const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
  if (code == utf::illegal || code == utf::incomplete) return std::nullopt;
  return Character{code, static_cast<std::size_t>(next - text.begin())};
}

/// Control characters, line separators and the marks that change the direction of text.
bool is_unsafe_for_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    // With a single separator, find is many times faster than find_first_of.
    const std::size_t end =
        std::min(separators.size() == 1 ? text.find(separators[0]) : text.find_first_of(separators),
                 text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::optional<std::string_view> field(std::string_view text, std::string_view key) {
  for (std::string_view line : split(text, "\n")) {
    if (!line.starts_with(key)) continue;
    line.remove_prefix(key.size());
    if (line.starts_with(' ') || line.starts_with('\t')) return trim(line);
  }
  return std::nullopt;
}

bool is_within(std::string_view path, std::string_view ancestor) {
  if (!path.starts_with(ancestor)) return false;
  return path.size() == ancestor.size() || ancestor.ends_with('/') || path[ancestor.size()] == '/';
}

std::string normalise(std::string_view path, std::string_view base) {
  std::string normal = path.starts_with('/') || base == "/" ? "" : std::string(base);
  for (const std::string_view part : split(path, "/")) {
    if (part == "..") {
      normal.resize(std::min(normal.rfind('/'), normal.size()));
    } else if (part != ".") {
      normal.append("/").append(part);
    }
  }
  return normal.empty() ? "/" : normal;
}

std::string parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string lower(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

std::string_view without_bom(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::size_t character_size(std::string_view text) {
  const std::optional<Character> character = decode_utf8(text);
  return character ? character->size : 0;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      decoded += text[at];
      continue;
    }
    const std::string_view digits = text.substr(at + 1, 2);
    const auto byte = to_integer<std::uint8_t>(digits, 16);
    if (!byte || trim(digits).size() != 2) return std::nullopt;
    decoded += static_cast<char>(*byte);
    at += 2;
  }
  return decoded;
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    valid += size > 0 ? text.substr(0, size) : "\uFFFD";
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return valid;
}

std::string quoted(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return "'" + printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "...'" : "'");
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::optional<Character> character = decode_utf8(text);
    const std::string_view bytes = text.substr(0, character ? character->size : 1);
    if (character && !is_unsafe_for_terminal(character->code)) {
      safe += bytes;
    } else if (bytes == "\n" || bytes == "\t") {
      safe += bytes == "\n" ? "\\n" : "\\t";
    } else {
      for (const unsigned char byte : bytes) {
        safe += {'\\', 'x', "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 0xf]};
      }
    }
    text.remove_prefix(bytes.size());
  }
  return safe;
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) ||
           contains(std::string_view("/._-+="), letter);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

}  // namespace hutch::sys
