#pragma once

#include <span>

#include "service/json/views.hpp"

/// Everything that can be asked of a session in JSON. MCP's tools, the HTTP routes, the OpenAPI
/// document and the Python package are all made from this one table.
namespace hutch::api {

using json::Json;

struct Parameter {
  enum class Type : std::uint8_t { Text, Flag, Count, Seconds, Texts, TextMap };

  const char* name;
  Type type;
  const char* description;
  bool required = false;
  bool for_models = true;  ///< Otherwise MCP leaves it out.
};

struct Call {
  Session& session;
  const Json& arguments;
  Command defaults;                 ///< The operator's variables, directory and `on_output`.
  std::function<bool()> cancelled;  ///< Asked every 50 ms while it waits.
};

struct Image {
  std::string type;
  std::string bytes;
};

struct Answer {
  Json data = Json::object();
  std::function<std::string()> text;  ///< For a model, if the JSON would not serve it.
  std::vector<Image> images;
};

struct Operation {
  enum class Audience : std::uint8_t { Models, Programs };
  enum class Effect : std::uint8_t { Reads, Changes, Runs };

  const char* name;
  const char* description;
  Audience audience;
  Effect effect;
  std::vector<Parameter> parameters;
  const char* result;  ///< The name of its answer's schema.
  Result<Answer> (*perform)(const Call&);

  /// Checks the arguments first.
  [[nodiscard]] Result<Answer> call(const Call& call, Audience caller) const;

  /// JSON Schema.
  [[nodiscard]] Json input_schema(Audience caller) const;
};

std::span<const Operation> operations();
const Operation* find_operation(std::string_view name);

/// `InvalidArgument` unless `arguments` is an object that fits.
Result<> check_arguments(std::span<const Parameter> parameters, const Json& arguments,
                         Operation::Audience caller = Operation::Audience::Programs);
Json schema_of(std::span<const Parameter> parameters,
               Operation::Audience caller = Operation::Audience::Programs);

/// The JSON Schema of each kind of answer, by name. Each is whole, with no references.
const Json& result_schemas();

}  // namespace hutch::api
