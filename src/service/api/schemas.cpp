#include "service/api/operation.hpp"

namespace hutch::api {
namespace {

using Members = std::vector<std::pair<const char*, Json>>;

Json of_type(const char* name) { return {{"type", name}}; }
Json list_of(const Json& item) { return {{"type", "array"}, {"items", item}}; }
Json nullable(const Json& schema) { return {{"anyOf", Json::array({schema, of_type("null")})}}; }
Json one_of(const std::vector<std::string>& words) { return {{"type", "string"}, {"enum", words}}; }

Json object(const Members& always, const Members& sometimes = {}) {
  Json schema{{"type", "object"}, {"properties", Json::object()}};
  for (const auto& [name, member] : always) {
    schema["properties"][name] = member;
    schema["required"].push_back(name);
  }
  for (const auto& [name, member] : sometimes) schema["properties"][name] = member;
  return schema;
}

Json make_schemas() {
  const Json text = of_type("string");
  const Json whole = of_type("integer");
  const Json flag = of_type("boolean");
  const Json number = of_type("number");
  const Json blocked = list_of(object(
      {{"layer", one_of({"command", "environment", "filesystem", "network", "syscall", "limit"})},
       {"action", text},
       {"target", text},
       {"count", whole},
       {"hint", text}}));
  const Members exact{{"stdout_base64", text}, {"stderr_base64", text}};
  const Json result = object(
      {{"outcome", one_of({"exited", "signaled", "timeout", "out_of_memory", "syscall_denied",
                           "refused", "cancelled"})},
       {"exit_code", whole},
       {"signal", nullable(whole)},
       {"stdout", text},
       {"stderr", text},
       {"truncated", flag},
       {"leftovers", whole},
       {"duration_ms", number},
       {"usage", object({{"cpu_ms", number}, {"peak_memory_bytes", whole}})},
       {"blocked", blocked}},
      {exact[0],
       exact[1],
       {"stdout_file", text},
       {"stderr_file", text},
       {"job", whole},
       {"changes",
        list_of(object({{"path", text}, {"kind", one_of({"created", "modified", "deleted"})}}))}});
  const Json job = object({{"job", whole},
                           {"command", text},
                           {"running", flag},
                           {"stdout", text},
                           {"stderr", text},
                           {"stdout_end", whole},
                           {"stderr_end", whole},
                           {"result", nullable(result)}},
                          exact);
  const Json file = object({{"name", text},
                            {"type", one_of({"file", "directory", "symlink", "other"})},
                            {"size", whole},
                            {"mode", whole},
                            {"modified", text}},
                           {{"name_base64", text}});
  const Json anything = of_type("object");
  const Json session =
      object({{"id", text}, {"created", text}, {"last_used", text}, {"running", flag}},
             {{"disk", anything}, {"snapshots", list_of(text)}, {"policy", anything}});
  return {
      {"Done", object({})},
      {"Error", object({{"error", object({{"code", text}, {"message", text}, {"hint", text}},
                                         {{"errno", whole}})}})},
      {"Result", result},
      {"Cell", object({{"text", text},
                       {"value", text},
                       {"error", nullable(text)},
                       {"tables", list_of(anything)},
                       {"blocked", blocked},
                       {"truncated", flag},
                       {"timed_out", flag},
                       {"state_lost", flag}},
                      {{"images", list_of(text)}})},
      {"Job", job},
      {"JobNumber", object({{"job", whole}})},
      {"Jobs", object({{"jobs", list_of(job)}})},
      {"File", file},
      {"Files", object({{"files", list_of(file)}})},
      {"Content",
       object({{"size", whole}}, {{"text", text}, {"next_offset", whole}, {"image_type", text}})},
      {"Session", session},
      {"Sessions", object({{"sessions", list_of(session)}})},
      {"Records", object({{"records", list_of(anything)}})},
      {"Report",
       object({{"ok", flag}, {"problem", text}, {"headlines", list_of(text)}, {"html", text}})},
      {"Token", object({{"token", text}})},
  };
}

}  // namespace

const Json& result_schemas() {
  static const Json schemas = make_schemas();
  return schemas;
}

}  // namespace hutch::api
