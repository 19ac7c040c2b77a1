// The contexts of E2B's code interpreter. One for Python is a named interpreter, and one for Bash
// is a named shell.

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"

namespace hutch::e2b {
namespace {

constexpr std::size_t kMostContexts = 100;

std::string home_in(const Record& record) { return record.has_system ? "~" : "/home/user"; }

/// The one for Python is the interpreter that hutch's own clients share.
Context usual_context(const Record& record, const std::string& language) {
  return {language == "python" ? "main" : "e2b-bash", language, home_in(record)};
}

Json context_form(const Context& context) {
  return {{"id", context.id}, {"language", context.language}, {"cwd", context.cwd}};
}

Handled<std::string> language_in(const Json& body) {
  const std::string language = sys::lower(sys::trim(json::text(body, "language")));
  if (language.empty() || language == "python") return "python";
  if (language == "bash") return language;
  return unsupported("the language " + sys::quoted(language), "Use python or bash.");
}

Result<Context> context_named(const Record& record, const std::string& id) {
  const auto found = std::ranges::find(record.contexts, id, &Context::id);
  if (found != record.contexts.end()) return *found;
  if (id == "main" || id == "default") return usual_context(record, "python");
  return sys::fail(ErrorCode::NotFound, "Context " + sys::quoted(id) + " not found");
}

Handled<> end_state(const Call& call, const Context& context) {
  const Handled<Json> ended =
      context.language == "python"
          ? call.perform("restart_python", {{"context", context.id}})
          : call.perform("remove_file", {{"path", "~/.hutch/shells/" + context.id}});
  if (!ended && ended.error().error.code != ErrorCode::NotFound) TRY(ended);
  return {};
}

}  // namespace

Handled<Context> context_for(const Call& call, const Record& record, const Json& body) {
  if (body.contains("context_id") && body.contains("language"))
    return sys::fail(ErrorCode::InvalidArgument, "give 'context_id' or 'language', but not both");
  Context context = body.contains("context_id")
                        ? TRY(context_named(record, json::text(body, "context_id")))
                        : usual_context(record, TRY(language_in(body)));
  if (context.language == "python") return context;
  TRY(call.update([&](Record& changed) -> Handled<> {
    auto found = std::ranges::find(changed.contexts, context.id, &Context::id);
    if (found == changed.contexts.end()) found = changed.contexts.insert(found, context);
    context.count = ++found->count;
    return {};
  }));
  return context;
}

Handled<> create_context(const Call& call) {
  const Record record = TRY(call.enter());
  const Json body = TRY(call.body({{"language", Text}, {"cwd", Text}}));
  Context context{.language = TRY(language_in(body))};
  context.id = "e2b-" + TRY(sys::random_name());
  context.cwd = json::text(body, "cwd");
  if (!context.cwd.starts_with('/') && context.cwd != "~" && !context.cwd.starts_with("~/"))
    context.cwd = home_in(record) + (context.cwd.empty() ? "" : "/" + context.cwd);
  if (context.cwd.size() > PATH_MAX)
    return sys::fail(ErrorCode::InvalidArgument, "'cwd' is too long");
  TRY(call.update([&](Record& changed) -> Handled<> {
    if (changed.contexts.size() >= kMostContexts) {
      return rest::refuse(429, ErrorCode::TooLarge, "the sandbox has 100 contexts",
                          "Remove one first.");
    }
    changed.contexts.push_back(context);
    return {};
  }));
  return call.reply(200, context_form(context));
}

Handled<> list_contexts(const Call& call) {
  const Record record = TRY(call.enter());
  Json all = Json::array({context_form(usual_context(record, "python"))});
  for (const Context& context : record.contexts) all.push_back(context_form(context));
  return call.reply(200, all);
}

Handled<> restart_context(const Call& call) {
  const Context context = TRY(context_named(TRY(call.enter()), call.subject));
  TRY(end_state(call, context));
  TRY(call.update([&](Record& changed) -> Handled<> {
    const auto found = std::ranges::find(changed.contexts, context.id, &Context::id);
    if (found != changed.contexts.end()) found->count = 0;
    return {};
  }));
  return call.reply(200, Json());
}

Handled<> remove_context(const Call& call) {
  const Context context = TRY(context_named(TRY(call.enter()), call.subject));
  TRY(end_state(call, context));
  TRY(call.update([&](Record& changed) -> Handled<> {
    std::erase_if(changed.contexts, [&](const Context& known) { return known.id == context.id; });
    return {};
  }));
  return call.reply(200, Json());
}

}  // namespace hutch::e2b
