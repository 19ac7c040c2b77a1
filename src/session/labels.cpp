#include "session/labels.hpp"

#include "base/sys/text.hpp"
#include "base/sys/transient.hpp"
#include "policy/units.hpp"
#include "session/state.hpp"

namespace hutch::session {
namespace {

/// After this line come keys and values in turn. Each is its size in bytes, a space, its text and
/// a newline.
constexpr std::string_view kLabelsFormat = "format 1\n";

std::optional<std::string> take_label_text(std::string_view& rest) {
  const std::size_t space = rest.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  const std::optional<std::uint64_t> size = sys::to_integer(rest.substr(0, space));
  rest.remove_prefix(space + 1);
  if (!size || *size >= rest.size() || rest[*size] != '\n') return std::nullopt;
  std::string text(rest.substr(0, *size));
  rest.remove_prefix(*size + 1);
  return text;
}

std::optional<Labels> parse_labels(std::string_view rest) {
  if (!rest.starts_with(kLabelsFormat)) return std::nullopt;
  rest.remove_prefix(kLabelsFormat.size());
  Labels labels;
  while (!rest.empty()) {
    const std::optional<std::string> key = take_label_text(rest);
    const std::optional<std::string> value = take_label_text(rest);
    if (!key || !value) return std::nullopt;
    labels[*key] = *value;
  }
  return check_labels(labels) ? std::optional(labels) : std::nullopt;
}

}  // namespace

Result<> check_labels(const Labels& labels) {
  const auto refuse = [](const std::string& why) {
    return sys::fail(ErrorCode::InvalidArgument, why,
                     "A session can have " + std::to_string(kMostLabels) +
                         " labels of UTF-8 text, with keys of up to " +
                         policy::format_size(kLongestLabelKey) + ", and " +
                         policy::format_size(kMostLabelBytes) + " in all.");
  };
  if (labels.size() > kMostLabels) return refuse("there are too many labels");
  std::size_t bytes = 0;
  for (const auto& [key, value] : labels) {
    if (key.size() > kLongestLabelKey)
      return refuse("the key of the label " + sys::quoted(key) + " is too long");
    bytes += key.size() + value.size();
    if (bytes > kMostLabelBytes) return refuse("the labels are too large");
    if (sys::valid_utf8(key) != key || sys::valid_utf8(value) != value)
      return refuse("the label " + sys::quoted(key) + " is not UTF-8");
  }
  return {};
}

Result<Labels> read_labels(const Store& store) {
  const Result<std::string> text = store.dir().read(kLabelsFile, 2 * kMostLabelBytes);
  if (!text && sys::is_transient(text.error())) return sys::Failure(text.error());
  return text ? parse_labels(*text).value_or(Labels()) : Labels();
}

Result<> write_labels(const sys::Dir& session, const Labels& labels) {
  TRY(check_labels(labels));
  std::string text(kLabelsFormat);
  for (const auto& [key, value] : labels) {
    text += std::to_string(key.size()) + " " + key + "\n";
    text += std::to_string(value.size()) + " " + value + "\n";
  }
  return session.replace_file(kLabelsFile, text);
}

}  // namespace hutch::session

namespace hutch {

Result<> Session::set_labels(const Labels& labels) {
  const session::Store& store = state_->store();
  Result<> written = session::write_labels(store.dir(), labels);
  TRY(store.check_exists());
  return written;
}

}  // namespace hutch
