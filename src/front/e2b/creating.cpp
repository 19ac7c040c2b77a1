// Making sandboxes, from a template or from another sandbox.

#include "audit/chain.hpp"
#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"
#include "policy/document.hpp"
#include "policy/environment.hpp"

namespace hutch::e2b {
namespace {

constexpr std::uint64_t kMostForks = 100;

Result<std::string> new_sandbox_id() {
  const std::string first = TRY(sys::random_name());
  return "i" + first + TRY(sys::random_name()).substr(0, 8);
}

/// Everything else is as the ceiling has it. E2B's commands never share a shell.
std::string policy_for(const Json& body, const std::string& image) {
  std::string toml = "shell_state = \"fresh\"\nfilesystem.account = \"user\"\n";
  if (!image.empty()) toml += "filesystem.image = " + policy::toml_string(image) + "\n";
  if (body.contains("cpuCount"))
    toml += "limits.cpus = " + std::to_string(json::count(body, "cpuCount")) + "\n";
  if (body.contains("memoryMB"))
    toml += "limits.memory = \"" + std::to_string(json::count(body, "memoryMB")) + "MiB\"\n";
  return toml;
}

Handled<Record> record_for(const Call& call, const Json& body) {
  Record record{.template_name = json::text(body, "templateID"),
                .started = audit::now(),
                .auto_pause = body.value("autoPause", false),
                .auto_pause_keeps_memory = body.value("autoPauseMemory", true)};
  record.run_for(timeout_in(call, body));
  record.variables = TRY(variables_in(body, "envVars"));
  record.retention = TRY(retention_in(body));
  record.auto_resume =
      TRY(checked(json::member(body, "autoResume"), {{"enabled", Flag}})).value("enabled", false);
  // hutch opens no port of a sandbox to anyone, which satisfies both of the flags.
  record.network = TRY(checked(json::member(body, "network"), {{"allowOut", Texts},
                                                               {"denyOut", Texts},
                                                               {"allowPublicTraffic", Flag},
                                                               {"exposeLocalhostPorts", Flag}}));
  if (body.contains("allow_internet_access")) record.internet = body["allow_internet_access"];
  return record;
}

/// Makes an E2B sandbox of the new session that the request has signed in to.
Handled<> adopt_session(const Call& call, Record& record) {
  const Json described = TRY(call.perform("describe"));
  TRY(narrow_network(call, record, described));
  record.size = size_of(described);
  if (described.contains("image"))
    record.has_system = TRY(find_image(call, described["image"])).value("has_system", false);
  record.access_token = json::text(TRY(call.perform("issue_token")), "token");
  TRY(call.sandboxes.add(call.request.session, record));
  return {};
}

/// A session with no record would never time out, so it is deleted if it cannot have one.
Handled<Json> adopt_or_delete(const Call& call, const std::string& id, Record record) {
  const std::string stored = id + call.request.caller.tenant->suffix();
  const Handled<> adopted = call.sign_in(id).and_then([&] { return adopt_session(call, record); });
  // The operation that deletes is refused once the server is draining, or the key has been revoked.
  if (!adopted) (void)call.request.service.registry.remove(stored);
  TRY(adopted);
  return connection_to(id, record);
}

Handled<Json> create_from(const Call& call, const Json& body, Record record) {
  const std::string image = is_built_in(record.template_name)
                                ? ""
                                : json::text(TRY(find_image(call, record.template_name)), "name");
  const std::string id = TRY(new_sandbox_id());
  Json arguments{{"id", id}, {"policy", policy_for(body, image)}};
  if (body.contains("metadata")) arguments["labels"] = body["metadata"];
  TRY(call.perform("open_session", arguments));
  return adopt_or_delete(call, id, std::move(record));
}

Handled<Json> fork_once(const Call& call, const Json& labels, const Record& record) {
  const std::string id = TRY(new_sandbox_id());
  TRY(call.sign_in(call.subject));
  TRY(call.perform("fork_session", {{"id", id}}));
  Json made = TRY(adopt_or_delete(call, id, record));
  TRY(call.perform("set_labels", {{"labels", labels}}));
  return made;
}

}  // namespace

bool is_built_in(const std::string& template_name) {
  return template_name == "base" || template_name == "code-interpreter-v1";
}

std::chrono::seconds timeout_in(const Call& call, const Json& body) {
  const bool is_v2 = call.request.exchange.path().starts_with("/v2/");
  return seconds_in(body, "timeout", is_v2 ? kUsualTimeout : std::chrono::seconds(15));
}

Result<Environment> variables_in(const Json& body, const char* member) {
  Environment variables = body.value(member, Environment());
  for (const auto& [name, value] : variables) {
    TRY(policy::check_variable(name, value));
    if (!policy::loads_code(name, value)) continue;
    return sys::fail(
        ErrorCode::InvalidArgument,
        "a client cannot set " + sys::quoted(name) + ", which makes programs load code",
        "Set it in the command itself, or in the server's policy.");
  }
  return variables;
}

Result<std::optional<std::chrono::seconds>> retention_in(const Json& body) {
  constexpr std::chrono::seconds kLongest = std::chrono::years(100);
  if (!body.contains("pausedRetentionSeconds")) return std::nullopt;
  const std::chrono::seconds retention = seconds_in(body, "pausedRetentionSeconds", {});
  if (retention.count() > 0 && retention <= kLongest) return retention;
  return sys::fail(ErrorCode::InvalidArgument,
                   "'pausedRetentionSeconds' must be from one second to 100 years");
}

Handled<> create_sandbox(const Call& call) {
  TRY(call.sign_in());
  const Json body = TRY(call.body({{"templateID", Text, "", true},
                                   {"timeout", Seconds},
                                   {"cpuCount", Count},
                                   {"memoryMB", Count},
                                   {"autoPause", Flag},
                                   {"autoPauseMemory", Flag},
                                   {"pausedRetentionSeconds", Count},
                                   {"secure", Flag},
                                   {"allow_internet_access", Flag},
                                   {"metadata", TextMap},
                                   {"envVars", TextMap}},
                                  {"autoResume", "network"}));
  Record record = TRY(record_for(call, body));
  const http::Head& head = call.request.exchange.head();
  if (head.count("idempotency-key") == 0)
    return call.reply(201, TRY(create_from(call, body, std::move(record))));

  record.retry_key = audit::sha256({head.field("x-api-key"), "\n", head.field("idempotency-key")});
  record.retry_body = audit::sha256({json::dump(body)});
  const std::shared_ptr<void> claim = call.sandboxes.claim(record.retry_key);
  if (!claim)
    return sys::fail(ErrorCode::SessionBusy, "a request with that Idempotency-Key is under way");
  const auto earlier = call.sandboxes.find(
      [&](const Sandboxes::Summary& known) { return known.retry_key == record.retry_key; });
  if (!earlier) return call.reply(201, TRY(create_from(call, body, std::move(record))));
  const std::string id = without_tenant(earlier->id);
  TRY(call.sign_in(id));
  const Record made = TRY(call.sandboxes.read(call.request.session));
  if (made.retry_body != record.retry_body)
    return sys::fail(ErrorCode::SessionExists, "that Idempotency-Key came with another request");
  return call.reply(201, connection_to(id, made));
}

Handled<> fork_sandbox(const Call& call) {
  Record record = TRY(call.open());
  TRY(refuse_retry_key(call));
  const Json body = TRY(call.body({{"timeout", Seconds}, {"count", Count}}));
  const std::uint64_t count = body.contains("count") ? json::count(body, "count") : 1;
  if (count < 1 || count > kMostForks)
    return sys::fail(ErrorCode::InvalidArgument, "'count' must be from 1 to 100");
  if (record.is_paused)
    return sys::fail(ErrorCode::SessionBusy, "the sandbox is paused", "Connect to it first.");
  const Json labels = TRY(call.perform("describe"))["labels"];
  record.retry_key.clear();
  record.snapshots.clear();
  Json results = Json::array();
  while (results.size() < count && !call.request.exchange.client_has_gone()) {
    record.started = audit::now();
    record.run_for(seconds_in(body, "timeout", kUsualTimeout));
    const Handled<Json> made = fork_once(call, labels, record);
    results.push_back(made ? Json{{"sandbox", *made}} : Json{{"error", error_form(made.error())}});
  }
  return call.reply(201, results);
}

}  // namespace hutch::e2b
