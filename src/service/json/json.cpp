#include "service/json/json.hpp"

#include <boost/beast/core/detail/base64.hpp>

#include "base/sys/text.hpp"

namespace hutch::json {
namespace {

namespace base64 = boost::beast::detail::base64;

constexpr std::size_t kMaxMembers = 1000;

/// Copying a value recurses, and finding a member is a linear search, so both need a bound.
bool is_within_bounds(std::string_view text, std::size_t max_values) {
  std::size_t values = 0;
  std::vector<std::size_t> members;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (in_string) {
      at += letter == '\\' ? 1 : 0;
      in_string = letter != '"';
    } else if (letter == '"') {
      in_string = true;
    } else if (letter == ',') {
      if (++values > max_values) return false;
    } else if (letter == '{' || letter == '[') {
      members.push_back(0);
      if (members.size() > kMaxDepth || ++values > max_values) return false;
    } else if (!members.empty() && (letter == '}' || letter == ']')) {
      members.pop_back();
    } else if (!members.empty() && letter == ':' && ++members.back() > kMaxMembers) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Result<Json> parse(std::string_view text, std::size_t max_values) {
  if (!is_within_bounds(text, max_values)) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "the JSON is nested over 64 deep, or has an object of over 1000 members, or "
                     "too many values");
  }
  Json value = Json::parse(text, nullptr, false);
  if (value.is_discarded()) return sys::fail(ErrorCode::InvalidArgument, "that is not valid JSON");
  return value;
}

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(std::string(key));
  return found == object.end() ? null : *found;
}

std::string text(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::uint64_t count(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  return value.is_number() ? static_cast<std::uint64_t>(std::clamp(value.get<double>(), 0.0, 1e18))
                           : 0;
}

std::string to_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

Result<std::string> from_base64(std::string_view text) {
  // The padding is optional. Without it, the last group holds up to two bytes more.
  text = text.substr(0, text.find_last_not_of('=') + 1);
  std::string bytes(base64::decoded_size(text.size()) + 2, '\0');
  const auto [written, read] = base64::decode(bytes.data(), text.data(), text.size());
  if (read != text.size() || read % 4 == 1)
    return sys::fail(ErrorCode::InvalidArgument, "that is not valid base64");
  bytes.resize(written);
  return bytes;
}

}  // namespace hutch::json
