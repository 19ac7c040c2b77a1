// E2B's `run_code`. Its answer is a stream of events, each a line of JSON.

#include <bit>

#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"

namespace hutch::e2b {
namespace {

/// See share/interpreter/hutch_e2b.py.
constexpr std::string_view kEventSwitch = "HUTCH_E2B";
constexpr std::string_view kEventType = "application/vnd.hutch.e2b+json";

/// How many bytes at the end of `text` may be the start of a UTF-8 character.
std::size_t unfinished_size(std::string_view text) {
  for (std::size_t size = 1; size <= std::min<std::size_t>(3, text.size()); ++size) {
    const int length = std::countl_one(static_cast<unsigned char>(text[text.size() - size]));
    if (length != 1) return static_cast<std::size_t>(length) > size ? size : 0;
  }
  return 0;
}

class EventStream {
 public:
  explicit EventStream(rest::Exchange& exchange) : exchange_(exchange) {}

  /// The response begins once the operation is under way, so that a refusal still has its status.
  rest::Streams streams() {
    return {.on_output = [this](Stream stream, std::string_view bytes) { print(stream, bytes); },
            .cancelled =
                [this] {
                  if (exchange_.status() == 0) (void)exchange_.stream(rest::kJsonLines, {});
                  return exchange_.client_has_gone();
                }};
  }

  /// It is all ASCII, because the Python SDK also ends a line at characters such as U+2028.
  void send(const Json& event) {
    send_line(event.dump(-1, ' ', true, Json::error_handler_t::replace));
  }
  void send_line(const std::string& line) { (void)exchange_.stream(rest::kJsonLines, line + "\n"); }

  void send_error(const char* name, const std::string& value) {
    send({{"type", "error"},
          {"name", name},
          {"value", value},
          {"traceback", name + (": " + value)}});
  }

  /// Tells the program something that hutch has to say.
  void say(const std::string& text) { send_text(Stream::Stderr, "hutch: " + text + "\n"); }

  void end_output() {
    send_text(Stream::Stdout, std::exchange(unfinished_[0], {}));
    send_text(Stream::Stderr, std::exchange(unfinished_[1], {}));
  }

 private:
  void print(Stream stream, std::string_view bytes) {
    std::string& text = unfinished_[stream == Stream::Stdout ? 0 : 1].append(bytes);
    const std::size_t whole = text.size() - unfinished_size(text);
    send_text(stream, text.substr(0, whole));
    text.erase(0, whole);
  }

  void send_text(Stream stream, const std::string& text) {
    if (text.empty()) return;
    send({{"type", stream == Stream::Stdout ? "stdout" : "stderr"},
          {"text", text},
          {"timestamp", std::chrono::nanoseconds(audit::now().time_since_epoch()).count()}});
  }

  rest::Exchange& exchange_;
  std::array<std::string, 2> unfinished_;
};

constexpr const char* kTimedOut = "the code ran for longer than the server's limits.timeout";

void say_what_was_blocked(EventStream& events, const Json& result) {
  for (const Json& blocked : json::member(result, "blocked")) {
    events.say("blocked: " + json::text(blocked, "action") + " " + json::text(blocked, "target") +
               ". " + json::text(blocked, "hint"));
  }
}

/// The sandbox wrote it, so it is checked, but it is not worth the memory to parse.
bool is_one_event(const std::string& line) {
  return line.starts_with("{\"type\": \"") &&
         std::ranges::all_of(line, [](char byte) { return byte >= ' ' && byte <= '~'; }) &&
         Json::accept(line);
}

Handled<> run_python_cell(const Call& call, EventStream& events, const Context& context,
                          const std::string& code, Json variables) {
  const Json cell = TRY(call.perform("run_python",
                                     {{"code", code},
                                      {"context", context.id},
                                      {"cwd", context.cwd},
                                      {"env", std::move(variables)}},
                                     events.streams()));
  TRY(call.request.check_still_allowed());
  events.end_output();
  bool was_reported = false;
  for (const Json& display : cell["displays"]) {
    const std::string line = json::text(display, "content");
    if (json::text(display, "type") != kEventType || !is_one_event(line)) continue;
    const bool is_error = line.starts_with(R"({"type": "error")");
    if (!is_error || cell["timed_out"] == false) events.send_line(line);
    was_reported |= is_error;
  }
  if (cell["timed_out"] == true) {
    events.send_error("TimeoutError", kTimedOut);
  } else if (!cell["error"].is_null() && !was_reported) {
    events.send_error("SandboxError", json::text(cell, "error"));
  } else if (cell["state_lost"] == true) {
    events.say("the interpreter was restarted, so earlier variables are gone");
  }
  if (!cell["error"].is_null()) say_what_was_blocked(events, cell);
  return {};
}

Handled<> run_bash_cell(const Call& call, EventStream& events, const Context& context,
                        std::string code, Json variables) {
  // A shell does not keep a directory that is given with a line, but it keeps one that it enters.
  if (context.count == 1) {
    const bool is_in_home = context.cwd.starts_with('~');
    const std::string rest = context.cwd.substr(is_in_home ? 1 : 0);
    code.insert(0, std::string("cd -- ") + (is_in_home ? "\"$HOME\"" : "") + sys::shell_word(rest) +
                       " || exit; ");
  }
  const Json result = TRY(call.perform(
      "run_command", {{"command", code}, {"shell", context.id}, {"env", std::move(variables)}},
      events.streams()));
  TRY(call.request.check_still_allowed());
  events.end_output();
  if (result["outcome"] == "timeout") {
    events.send_error("TimeoutError", kTimedOut);
  } else if (result["exit_code"] != 0) {
    events.send_error("ExitCode", json::dump(result["exit_code"]));
  }
  if (result["exit_code"] != 0) say_what_was_blocked(events, result);
  events.send({{"type", "number_of_executions"}, {"execution_count", context.count}});
  return {};
}

}  // namespace

Handled<> execute_code(const Call& call) {
  const Record record = TRY(call.enter());
  const Json body = TRY(call.body(
      {{"code", Text, "", true}, {"context_id", Text}, {"language", Text}, {"env_vars", TextMap}}));
  const Environment own = TRY(variables_in(body, "env_vars"));
  const Context context = TRY(context_for(call, record, body));
  const bool is_python = context.language == "python";
  const std::string prefix = is_python ? std::string(kEventSwitch) + "_" : "";
  Environment variables = record.variables;
  for (const auto& [name, value] : own) variables[prefix + name] = value;
  if (is_python) variables[std::string(kEventSwitch)] = "";

  rest::Exchange& exchange = call.request.exchange;
  EventStream events(exchange);
  const std::string code = json::text(body, "code");
  const Handled<> ran = is_python ? run_python_cell(call, events, context, code, variables)
                                  : run_bash_cell(call, events, context, code, variables);
  // When a stream breaks off, the SDKs ask whether the sandbox has been killed.
  if (!ran && (exchange.status() == 0 || !call.request.check_still_allowed())) return ran;
  if (!ran) events.send_error("SandboxError", json::text(error_form(ran.error()), "message"));
  events.send({{"type", "end_of_execution"}});
  exchange.end_stream(rest::kJsonLines);
  return ran;
}

}  // namespace hutch::e2b
