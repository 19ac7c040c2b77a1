#include "base/sys/text.hpp"
#include "front/rest/routes.hpp"

namespace hutch::rest {
namespace {

Json content_of(std::string_view result) {
  const std::string name(result);
  if (json::schemas().contains(name))
    return {{"application/json", {{"schema", {{"$ref", "#/components/schemas/" + name}}}}}};
  return {{name, {{"schema", {{"type", "string"}, {"contentMediaType", name}}}}}};
}

Json parameter(const char* place, const std::string& name, bool required, Json schema) {
  Json described{{"in", place}, {"name", name}, {"required", required}};
  // Without a media type, each member or item would be a query parameter of its own.
  const bool is_json = sys::contains(std::array{"object", "array"}, json::text(schema, "type"));
  (is_json ? described["content"]["application/json"] : described)["schema"] = std::move(schema);
  return described;
}

Json parameters_of(const api::Operation& operation) {
  Json parameters = Json::array();
  if (operation.route.path.find("{id}") != std::string::npos) {
    parameters.push_back(
        parameter("path", "id", true,
                  {{"type", "string"},
                   {"pattern", "^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}(@[a-z0-9_-]{1,40})?$"}}));
  }
  if (operation.route.body != api::Route::Body::Json) {
    const Json schemas = api::schema_of(operation.parameters)["properties"];
    for (const api::Parameter& known : operation.parameters)
      parameters.push_back(parameter("query", known.name, known.required, schemas[known.name]));
  }
  if (operation.is_plain_call())
    parameters.push_back(parameter("header", "Idempotency-Key", false, {{"type", "string"}}));
  return parameters;
}

Json describe_operation(const api::Operation& operation) {
  Json entry{
      {"operationId", operation.name},
      {"summary", operation.description},
      {"parameters", parameters_of(operation)},
      {"responses",
       {{"200", {{"description", "It worked."}, {"content", content_of(operation.result)}}},
        {"default", {{"description", "hutch's own failure."}, {"content", content_of("Error")}}}}}};
  if (operation.access == api::Operation::Access::Anyone) entry["security"] = Json::array();
  if (operation.streams_output) {
    Json& success = entry["responses"]["200"];
    success["description"] =
        "It worked. As JSON lines, each line is an Output, and the last is the result or an Error.";
    success["content"][kJsonLines] = Json::object();
  }
  if (operation.route.body == api::Route::Body::Json) {
    entry["requestBody"] = {
        {"required", std::ranges::any_of(operation.parameters, &api::Parameter::required)},
        {"content", {{"application/json", {{"schema", api::schema_of(operation.parameters)}}}}}};
  } else if (operation.route.body == api::Route::Body::Bytes) {
    entry["requestBody"]["content"]["application/octet-stream"]["schema"] = {{"type", "string"},
                                                                             {"format", "binary"}};
  }
  return entry;
}

Json make_document() {
  Json document{{"openapi", "3.1.0"},
                {"info", {{"title", "hutch"}, {"version", HUTCH_VERSION}}},
                {"security", Json::array({{{"bearer", Json::array()}}})},
                {"components",
                 {{"schemas", json::schemas()},
                  {"securitySchemes", {{"bearer", {{"type", "http"}, {"scheme", "bearer"}}}}}}}};
  for (const Endpoint& endpoint : endpoints()) {
    const api::Operation& operation = endpoint.operation;
    if (operation.result.empty()) continue;
    document["paths"][operation.route.path][sys::lower(operation.route.method)] =
        describe_operation(operation);
  }
  return document;
}

}  // namespace

const Json& openapi() {
  static const Json document = make_document();
  return document;
}

}  // namespace hutch::rest
