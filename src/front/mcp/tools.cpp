#include "front/mcp/tools.hpp"

#include "service/api/for_models.hpp"
#include "session/terminal_text.hpp"

namespace hutch::mcp {
namespace {

using json::Json;

/// Some clients give the model the structured result, so it is held to this size as JSON.
constexpr std::size_t kMaxStructured = 32'000;

struct Allowance {
  std::size_t text = 16'000;
  std::size_t items = 256;
};

/// A copy in which each text and list is within the allowance. `cut` is set if any was not.
// NOLINTNEXTLINE(misc-no-recursion): parsed JSON is at most 64 deep
Json within(const Json& value, Allowance allowance, bool& cut) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (text.size() <= allowance.text) return value;
    cut = true;
    return render(RunResult{.out = text}, allowance.text);
  }
  if (!value.is_structured()) return value;
  Json small = value.is_array() ? Json::array() : Json::object();
  // No form has this many members, so only a table's own objects can lose some.
  constexpr std::size_t kMostMembers = 32;
  for (const auto& item : value.items()) {
    if (small.size() == (value.is_array() ? allowance.items : kMostMembers)) {
      cut = true;
      break;
    }
    if (value.is_array()) small.push_back(within(item.value(), allowance, cut));
    if (value.is_object()) small[item.key().substr(0, 100)] = within(item.value(), allowance, cut);
  }
  return small;
}

Json structured(Json data) {
  // A page of a file has its own bound, and `next_offset` counts on all of it.
  if (data.contains("size") && data.contains("text")) return data;
  data.erase("images");
  for (const char* key : {"stdout", "stderr", "text", "error"}) {
    const std::string text = json::text(data, key);
    if (text.find_first_of("\r\x1b") != std::string::npos)
      data[key] = session::without_redraws(text);
  }
  constexpr std::size_t kShortestText = 250;
  for (Allowance allowance;;
       allowance = {std::max(allowance.text / 2, kShortestText), allowance.items / 2}) {
    bool cut = false;
    Json small = within(data, allowance, cut);
    if (cut) small["truncated"] = true;
    if (json::dump(small).size() <= kMaxStructured || allowance.items == 0) return small;
  }
}

Json text_block(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

}  // namespace

Json list_tools(const api::Setting& setting, bool content_only) {
  Json tools = Json::array();
  for (const api::Operation& operation : api::operations()) {
    if (operation.audience != api::Operation::Audience::Models) continue;
    const std::string more = operation.explain != nullptr ? operation.explain(setting) : "";
    Json& tool = tools.emplace_back(Json{
        {"name", operation.name},
        {"description", operation.description + (more.empty() ? "" : " " + more)},
        {"inputSchema", api::schema_for_models(operation, setting.policy.limits)},
        {"annotations", {{"readOnlyHint", operation.effect == api::Operation::Effect::Reads}}}});
    if (!content_only && !operation.gives_only_images)
      tool["outputSchema"] = json::member(json::schemas(), operation.result);
  }
  return {{"tools", std::move(tools)}};
}

Json tool_result(const api::Operation& operation, Result<api::Answer> answer, bool content_only) {
  if (!answer) {
    const std::string text =
        answer.error().message + (answer.error().hint.empty() ? "" : ". " + answer.error().hint);
    return {{"content", Json::array({text_block(text)})}, {"isError", true}};
  }
  Json result{{"content", Json::array()}, {"isError", false}};
  if (!operation.gives_only_images) {
    for (const std::string& note : answer->notes) answer->data["hints"].push_back(note);
    const bool needs_data = !content_only || !answer->text;
    Json data = needs_data ? structured(std::move(answer->data)) : Json();
    std::string text = answer->text ? answer->text() : json::dump(data);
    for (const std::string& note : answer->notes) text += "[" + note + "]\n";
    result["content"].push_back(text_block(text));
    if (!content_only) result["structuredContent"] = std::move(data);
  }
  for (const api::Image& image : answer->images) {
    result["content"].push_back(
        {{"type", "image"}, {"data", json::to_base64(image.bytes)}, {"mimeType", image.type}});
  }
  return result;
}

}  // namespace hutch::mcp
