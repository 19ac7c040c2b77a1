#include "policy/document.hpp"

#include <algorithm>
#include <numeric>

#include "policy/units.hpp"
#include "sys/text.hpp"

#define TOML_EXCEPTIONS 0
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 16
// toml++ asserts on some malformed input that it goes on to report properly.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

namespace hutch::policy {
namespace {

using Type = Value::Type;

constexpr std::size_t kMaxDotsInALine = 1000;
constexpr int kMaxDepth = 8;

// NOLINTNEXTLINE(misc-no-recursion): at most kMaxDepth deep
Value convert(const toml::node& node, std::string key, const std::string& name, int depth) {
  Value value{Type::Date, std::move(key), name, node.source().begin.line};
  if (const auto* table = node.as_table()) {
    value.type = Type::Table;
    for (const auto& [label, item] : *table) {
      const std::string own(label.str());
      if (depth == kMaxDepth) break;
      value.items.push_back(convert(item, own, name.empty() ? own : name + "." + own, depth + 1));
    }
    std::ranges::stable_sort(value.items, {}, &Value::line);
  } else if (const auto* list = node.as_array()) {
    value.type = Type::List;
    for (const auto& item : *list) value.items.push_back(convert(item, {}, name, depth));
  } else if (const auto* text = node.as_string()) {
    value.type = Type::Text;
    value.text = text->get();
  } else if (const auto* flag = node.as_boolean()) {
    value.type = Type::Flag;
    value.text = flag->get() ? "true" : "false";
  } else if (node.is_number()) {
    value.type = Type::Number;
    value.text = node.is_integer() ? std::to_string(node.as_integer()->get())
                                   : format_number(node.as_floating_point()->get());
  }
  return value;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Result<Value> Value::parse(std::string_view toml) {
  if (toml.size() > kMaxDocument) {
    return sys::fail(ErrorCode::InvalidPolicy, "it is larger than " + format_size(kMaxDocument));
  }
  if (toml.starts_with("\xff\xfe") || toml.starts_with("\xfe\xff")) {
    return sys::fail(ErrorCode::InvalidPolicy, "it is saved as UTF-16", "Save it as UTF-8.");
  }
  // toml++ recurses once for each part of a dotted key, with no limit of its own.
  for (const std::string_view line : sys::split(toml, "\n")) {
    if (static_cast<std::size_t>(std::ranges::count(line, '.')) > kMaxDotsInALine) {
      return sys::fail(ErrorCode::InvalidPolicy, "a line has more than 1000 dots in it");
    }
  }
  const toml::parse_result parsed = toml::parse(sys::without_bom(toml));
  if (!parsed) {
    const Value place{.line = parsed.error().source().begin.line};
    return place.complain(sys::printable(parsed.error().description()));
  }
  return convert(parsed.table(), {}, {}, 0);
}

sys::Failure Value::complain(const std::string& problem, std::string hint) const {
  const std::string place = line > 0 ? "line " + std::to_string(line) + ": " : "";
  const std::string subject = name.empty() ? "" : sys::printable(name.substr(0, 200)) + ": ";
  return sys::fail(ErrorCode::InvalidPolicy, place + subject + problem, std::move(hint));
}

Result<> Value::expect(Type wanted) const {
  constexpr std::array kNames{"a string", "a number", "true or false",
                              "a list",   "a table",  "a date"};
  if (type == wanted) return {};
  return complain(std::string("expected ") + kNames[static_cast<int>(wanted)] + ", not " +
                  kNames[static_cast<int>(type)]);
}

Result<> Value::expect_keys(const std::vector<std::string_view>& known) const {
  TRY(expect(Type::Table));
  for (const Value& item : items) {
    if (!sys::contains(known, item.key))
      return item.complain("unknown key", suggest(item.key, known));
  }
  return {};
}

const Value* Value::find(std::string_view wanted) const {
  const auto found = std::ranges::find(items, wanted, &Value::key);
  return found == items.end() ? nullptr : &*found;
}

Result<std::string> Value::as_text() const {
  TRY(expect(Type::Text));
  return text;
}

Result<std::string> Value::as_scalar() const {
  return type == Type::Number || type == Type::Flag ? text : as_text();
}

Result<bool> Value::as_flag() const {
  TRY(expect(Type::Flag));
  return text == "true";
}

Result<std::vector<std::string>> Value::as_texts() const {
  TRY(expect(Type::List));
  std::vector<std::string> texts;
  for (const Value& item : items) texts.push_back(TRY(item.as_text()));
  return texts;
}

std::string suggest(std::string_view given, const std::vector<std::string_view>& known) {
  const std::string typed = sys::lower(given.substr(0, 100));
  const auto distance = [&](std::string_view name) {
    return std::min(edit_distance(typed, name),
                    edit_distance(typed, name.substr(name.rfind('.') + 1)));
  };
  return "Did you mean " + sys::quoted(*std::ranges::min_element(known, {}, distance)) + "?";
}

std::string toml_string(std::string_view text) {
  std::string string = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      string += {'\\', 'u', '0', '0', "01234567"[byte >> 4], "0123456789abcdef"[byte & 0xf]};
      continue;
    }
    if (letter == '"' || letter == '\\') string += '\\';
    string += letter;
  }
  return string + '"';
}

}  // namespace hutch::policy
