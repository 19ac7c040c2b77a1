#include "service/api/operation.hpp"

#include <cmath>

#include "base/sys/text.hpp"
#include "policy/document.hpp"
#include "service/api/for_models.hpp"
#include "service/report/reader.hpp"

namespace hutch::api {
namespace {

using Audience = Operation::Audience;

constexpr double kMaxCount = (1ULL << 53) - 1;
constexpr double kMaxSeconds = 365 * 24 * 3600;

Json type_schema(Parameter::Type type) {
  using enum Parameter::Type;
  const Json text{{"type", "string"}};
  switch (type) {
    case Flag: return {{"type", "boolean"}};
    case Count:
      return {
          {"type", "integer"}, {"minimum", 0}, {"maximum", static_cast<std::uint64_t>(kMaxCount)}};
    case Seconds:
      return {{"type", "number"}, {"minimum", 0}, {"maximum", static_cast<int>(kMaxSeconds)}};
    case Texts: return {{"type", "array"}, {"items", text}};
    case TextMap: return {{"type", "object"}, {"additionalProperties", text}};
    case Text: break;
  }
  return {{"type", "string"}};
}

bool fits(const Json& value, Parameter::Type type) {
  using enum Parameter::Type;
  const double number = value.is_number() ? value.get<double>() : -1;
  const auto all_text = [&] {
    return std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string));
  };
  switch (type) {
    case Flag: return value.is_boolean();
    case Count: return number >= 0 && number <= kMaxCount && number == std::floor(number);
    case Seconds: return number >= 0 && number <= kMaxSeconds;
    case Texts: return value.is_array() && all_text();
    case TextMap: return value.is_object() && all_text();
    case Text: break;
  }
  return value.is_string();
}

bool is_offered(const Parameter& parameter, Audience caller) {
  return parameter.for_models || caller == Audience::Programs;
}

/// A program may give `argv` in place of `command`. A model is offered only `command`.
bool is_required(const Parameter& parameter, Audience caller) {
  return parameter.required ||
         (caller == Audience::Models && parameter.name == std::string_view("command"));
}

// NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as a path in the table
void erase_path(Json& value, std::span<const std::string_view> path) {
  const std::string step(path.front());
  if (step == "*" && value.is_array()) {
    for (Json& item : value) erase_path(item, path.subspan(1));
  } else if (value.contains(step) && path.size() > 1) {
    erase_path(value[step], path.subspan(1));
  } else if (value.contains(step)) {
    value.erase(step);
  }
}

}  // namespace

Result<> check_arguments(std::span<const Parameter> parameters, const Json& arguments,
                         Audience caller) {
  const auto invalid = [](const std::string& problem, std::string hint = {}) {
    return sys::fail(ErrorCode::InvalidArgument, problem, std::move(hint));
  };
  if (!arguments.is_object()) return invalid("the arguments must be a JSON object");
  std::vector<std::string_view> known;
  for (const Parameter& parameter : parameters) {
    if (!is_offered(parameter, caller)) continue;
    known.emplace_back(parameter.name);
    const auto given = arguments.find(parameter.name);
    if (given == arguments.end() && is_required(parameter, caller))
      return invalid(sys::quoted(parameter.name) + " is required");
    if (given != arguments.end() && !fits(*given, parameter.type)) {
      return invalid(sys::quoted(parameter.name) + " must be " +
                     json::dump(type_schema(parameter.type)));
    }
  }
  for (const auto& given : arguments.items()) {
    if (sys::contains(known, given.key())) continue;
    return invalid("there is no argument " + sys::quoted(given.key()),
                   known.empty() ? "" : policy::suggest(given.key(), known));
  }
  return {};
}

Json schema_of(std::span<const Parameter> parameters, Audience caller) {
  Json schema{{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
  for (const Parameter& parameter : parameters) {
    if (!is_offered(parameter, caller)) continue;
    (schema["properties"][parameter.name] = type_schema(parameter.type))["description"] =
        parameter.description;
    if (is_required(parameter, caller)) schema["required"].push_back(parameter.name);
  }
  return schema;
}

Result<Answer> Operation::call(const Call& call, Audience caller) const {
  const auto check_and_perform = [&](const Call& checked) -> Result<Answer> {
    TRY(check_arguments(parameters, checked.arguments, caller));
    Result<Answer> answer = std::get<OnSession>(perform)(checked);
    if (answer || answer.error().system_error != ENOENT) return answer;
    return report::unless_deleted(call.session, std::move(answer));
  };
  if (caller == Audience::Programs) return check_and_perform(call);
  std::vector<std::string> notes;
  const Json mended =
      mend_arguments(parameters, call.arguments, TRY(call.session.policy()).limits, notes);
  Answer answer =
      TRY(check_and_perform({call.session, mended, call.defaults, call.cancelled, call.input,
                             call.output, call.max_listed, call.cell_defaults}));
  answer.notes.insert(answer.notes.end(), notes.begin(), notes.end());
  return answer;
}

registry::Capped<Answer> Operation::call(const RegistryCall& call) const {
  TRY(check_arguments(parameters, call.arguments));
  return std::get<OnRegistry>(perform)(call);
}

void Operation::redact(Json& data) const {
  for (const std::string_view path : redacted) erase_path(data, sys::split(path, "/"));
}

const Operation* find_operation(std::string_view name) {
  const auto found = std::ranges::find_if(operations(), [&](const Operation& known) {
    return known.name == name && known.is_plain_call();
  });
  return found == operations().end() ? nullptr : &*found;
}

}  // namespace hutch::api
