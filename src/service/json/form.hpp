#pragma once

#include "base/sys/text.hpp"
#include "service/json/json.hpp"

/// The form of a type is one function, `members(form, value)`, that names each member of its JSON
/// object. `Writer` runs that function to make the JSON, and `Describer` runs it to make the JSON
/// Schema, so the two cannot disagree.
namespace hutch::json {

/// JSON that is passed on as it is. `schema` gives its JSON Schema.
struct Verbatim {
  Json value;
  Json (*schema)();
};

/// One of a fixed set of words. `Last` is the enumeration's last value.
template <auto Last>
struct Word {
  decltype(Last) value{};
};

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_convertible_v<const T&, std::string_view>;

template <class T>
concept List = !Scalar<T> && requires(T list) {
  list.begin();
};

class Writer {
 public:
  /// `exact` asks for a base64 copy of each output stream that is not UTF-8.
  explicit Writer(bool exact = false) : exact_(exact) {}

  template <class T>
  void always(const char* name, const T& value) {
    object_[name] = write(value);
  }

  /// A member that is left out unless it is `present`.
  template <class T>
  void when(bool present, const char* name, const T& value) {
    if (present) always(name, value);
  }

  template <class T>
  void when_set(const char* name, const std::optional<T>& value) {
    if (value) always(name, *value);
  }

  /// A member that is left out unless `bytes` would be changed by being written as a JSON string.
  void base64_if_needed(const char* name, const std::string& bytes) {
    if (sys::valid_utf8(bytes) != bytes) always(name, to_base64(bytes));
  }

  void exact_output(const char* name, const std::string& bytes) {
    if (exact_) base64_if_needed(name, bytes);
  }

  template <class T>
  [[nodiscard]] Json write(const T& value) const {
    if constexpr (Scalar<T>) {
      return value;
    } else if constexpr (List<T>) {
      Json list = Json::array();
      for (const auto& item : value) list.push_back(write(item));
      return list;
    } else {
      Writer inner(exact_);
      members(inner, value);
      return std::move(inner.object_);
    }
  }

  template <class T>
  [[nodiscard]] Json write(const std::optional<T>& value) const {
    return value ? write(*value) : Json();
  }

  template <auto Last>
  [[nodiscard]] Json write(const Word<Last>& word) const {
    return word_for(word);
  }

  [[nodiscard]] static Json write(const Verbatim& verbatim) { return verbatim.value; }

 private:
  bool exact_;
  Json object_ = Json::object();
};

class Describer {
 public:
  template <class T>
  void always(const char* name, const T& value) {
    when(true, name, value);
    schema_["required"].push_back(name);
  }

  template <class T>
  void when(bool /*present*/, const char* name, const T& value) {
    schema_["properties"][name] = describe(value);
  }

  template <class T>
  void when_set(const char* name, const std::optional<T>& /*value*/) {
    when(true, name, T{});
  }

  void base64_if_needed(const char* name, const std::string& bytes) { when(true, name, bytes); }
  void exact_output(const char* name, const std::string& bytes) { when(true, name, bytes); }

  template <class T>
  static Json describe(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      return {{"type", "boolean"}};
    } else if constexpr (std::is_arithmetic_v<T>) {
      return {{"type", std::is_integral_v<T> ? "integer" : "number"}};
    } else if constexpr (Scalar<T>) {
      return {{"type", "string"}};
    } else if constexpr (List<T>) {
      return {{"type", "array"}, {"items", describe(typename T::value_type{})}};
    } else {
      Describer inner;
      members(inner, value);
      return std::move(inner.schema_);
    }
  }

  template <class T>
  static Json describe(const std::optional<T>& /*value*/) {
    return {{"anyOf", Json::array({describe(T{}), Json{{"type", "null"}}})}};
  }

  template <auto Last>
  static Json describe(const Word<Last>& /*word*/) {
    Json words = Json::array();
    for (int number = 0; number <= static_cast<int>(Last); ++number)
      words.push_back(Writer().write(Word<Last>{static_cast<decltype(Last)>(number)}));
    return {{"type", "string"}, {"enum", std::move(words)}};
  }

  static Json describe(const Verbatim& verbatim) { return verbatim.schema(); }

 private:
  Json schema_{{"type", "object"}, {"properties", Json::object()}};
};

}  // namespace hutch::json
