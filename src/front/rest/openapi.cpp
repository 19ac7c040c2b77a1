#include "base/sys/text.hpp"
#include "front/rest/routes.hpp"

namespace hutch::rest {
namespace {

Json content(const std::string& answer) {
  if (answer.find('/') != std::string::npos) return {{answer, Json::object()}};
  return {{"application/json", {{"schema", {{"$ref", "#/components/schemas/" + answer}}}}}};
}

Json parameter(const char* place, const std::string& name, bool required,
               Json schema = {{"type", "string"}}) {
  return {{"in", place}, {"name", name}, {"required", required}, {"schema", std::move(schema)}};
}

Json describe_route(const Route& route) {
  Json entry{
      {"operationId", route.name},
      {"summary", route.summary},
      {"parameters", Json::array()},
      {"responses",
       {{"200", {{"description", "It worked."}, {"content", content(route.answer)}}},
        {"default", {{"description", "hutch's own failure."}, {"content", content("Error")}}}}}};
  Json& parameters = entry["parameters"];
  if (route.access == Route::Access::Anyone) entry["security"] = Json::array();
  if (route.path.find("{id}") != std::string::npos) {
    parameters.push_back(
        parameter("path", "id", true,
                  {{"type", "string"}, {"pattern", "^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}$"}}));
  }
  if (!route.query.empty()) parameters.push_back(parameter("query", route.query, true));
  if (route.name == "import_session") parameters.push_back(parameter("query", "policy", false));
  if (route.operation != nullptr)
    parameters.push_back(parameter("header", "Idempotency-Key", false));
  if (route.name == "run_command")
    entry["responses"]["200"]["content"]["application/x-ndjson"] = Json::object();
  if (route.body == Route::Body::Json) {
    entry["requestBody"] = {
        {"required", std::ranges::any_of(route.members, &api::Parameter::required)},
        {"content", {{"application/json", {{"schema", api::schema_of(route.members)}}}}}};
  } else if (route.body == Route::Body::Bytes) {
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
                 {{"schemas", api::result_schemas()},
                  {"securitySchemes", {{"bearer", {{"type", "http"}, {"scheme", "bearer"}}}}}}}};
  for (const Route& route : routes()) {
    // MCP has a specification of its own.
    if (!route.answer.empty())
      document["paths"][route.path][sys::lower(route.method)] = describe_route(route);
  }
  return document;
}

}  // namespace

const Json& openapi() {
  static const Json document = make_document();
  return document;
}

}  // namespace hutch::rest
