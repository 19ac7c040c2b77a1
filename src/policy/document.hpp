#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/sys/error.hpp"

namespace hutch::policy {

inline constexpr std::size_t kMaxDocument = 1 << 20;

/// A TOML value that knows where it stood, so that each complaint about it can say so.
struct Value {
  enum class Type : std::uint8_t { Text, Number, Flag, List, Table, Date };

  Type type = Type::Table;
  std::string key;   ///< Its own, without the table's.
  std::string name;  ///< Dotted, from the top. A very long one is cut.
  std::uint32_t line = 0;
  std::string text;  ///< Of a scalar.
  std::vector<Value> items;

  static Result<Value> parse(std::string_view toml);

  /// For text that hutch wrote. It has no limit on its size or its shape.
  static Result<Value> parse_own(std::string_view toml);

  [[nodiscard]] sys::Failure complain(const std::string& problem, std::string hint = {}) const;

  /// Puts its name and line on an error that came from its text.
  template <class T>
  [[nodiscard]] Result<T> locate(Result<T> result) const {
    if (!result) return complain(result.error().message, result.error().hint);
    return result;
  }

  /// Fails unless it is a table with only these keys.
  [[nodiscard]] Result<> expect_keys(const std::vector<std::string_view>& known) const;
  [[nodiscard]] Result<> expect(Type wanted) const;
  [[nodiscard]] const Value* find(std::string_view wanted) const;

  [[nodiscard]] Result<std::string> as_text() const;
  [[nodiscard]] Result<std::string> as_scalar() const;
  [[nodiscard]] Result<bool> as_flag() const;
  [[nodiscard]] Result<std::vector<std::string>> as_texts() const;
};

/// "Did you mean ...?", for the one of `known` that is fewest edits away.
std::string suggest(std::string_view given, const std::vector<std::string_view>& known);

/// `text` as a TOML string.
std::string toml_string(std::string_view text);

/// A TOML list of strings. It takes one line, unless `Value::parse` would refuse that line.
std::string toml_list(const std::set<std::string>& texts);

}  // namespace hutch::policy
