#include "service/json/views.hpp"

#include "audit/time.hpp"
#include "policy/keys.hpp"
#include "service/json/form.hpp"

namespace hutch::json {
namespace {

/// The object inside the form of an `Error`.
struct ErrorDetails {
  const Error& error;
};

/// The first rows and columns of a DataFrame.
struct Table {
  Json data;
};

struct Disk {
  DiskUse use;
  std::optional<std::uint64_t> limit;
};

/// A session. Only `describe` gives the optional members.
struct Description {
  SessionInfo info;
  std::optional<Disk> disk;
  std::optional<std::vector<std::string>> snapshots;
  Json policy;
  std::string workspace;
  std::string image;
};

struct Done {};

double milliseconds(std::chrono::microseconds time) {
  return static_cast<double>(time.count()) / 1000;
}

// NOLINTNEXTLINE(misc-no-recursion): a policy is four deep
Json from_toml(const policy::Value& value) {
  using enum policy::Value::Type;
  if (value.type == Number || value.type == Flag) return parse(value.text).value_or(Json());
  if (value.type != Table && value.type != List) return value.text;
  Json made = value.type == Table ? Json::object() : Json::array();
  for (const policy::Value& item : value.items) {
    // A table's keys are distinct, and `made[key]` would search all the earlier ones.
    if (value.type == Table)
      made.get_ref<Json::object_t&>().emplace_back(item.key, from_toml(item));
    if (value.type == List) made.push_back(from_toml(item));
  }
  return made;
}

Json schema_of_any_list() { return {{"type", "array"}, {"items", Json::object()}}; }

Json schema_of_variables() {
  return {{"type", "object"}, {"additionalProperties", {{"type", "string"}}}};
}

Json schema_of_policy() {
  return {{"type", "object"}, {"description", "The keys of a policy file, in the same tables."}};
}

Json schema_of_records() {
  const Json text{{"type", "string"}};
  const Json whole{{"type", "integer"}};
  const Json record{{"type", "object"},
                    {"description", "The other members depend on the event."},
                    {"properties", {{"seq", whole}, {"time", text}, {"event", text}}},
                    {"additionalProperties", true}};
  return {{"type", "array"}, {"items", record}};
}

std::vector<Table> tables_of(const Cell& cell) {
  // The text comes from the sandbox, and parsed JSON takes many times the memory of its text.
  constexpr std::size_t kMaxValues = 1'000'000;
  std::vector<Table> tables;
  for (const std::string& text : cell.tables)
    tables.push_back({parse(text, kMaxValues / cell.tables.size()).value_or(Json())});
  return tables;
}

}  // namespace

// `Writer` and `Describer` find these functions by argument-dependent lookup, so they have to be
// directly in this namespace.

template <auto Last>
std::string_view word_for(Word<Last> word) {
  return to_string(word.value);
}

inline std::string_view word_for(Word<FileInfo::Type::Other> word) {
  return std::array{"file", "directory", "symlink", "other"}[static_cast<int>(word.value)];
}

inline std::string_view word_for(Word<SessionState::Paused> word) {
  return std::array{"stopped", "running", "paused"}[static_cast<int>(word.value)];
}

inline std::string_view word_for(Word<Stream::Stderr> word) {
  return word.value == Stream::Stdout ? "stdout" : "stderr";
}

template <class Form>
void members(Form& /*form*/, const Done& /*done*/) {}

template <class Form>
void members(Form& form, const ErrorDetails& details) {
  const Error& error = details.error;
  form.always("code", to_string(error.code));
  form.always("message", error.message);
  form.always("hint", error.hint);
  form.when(error.system_error != 0, "errno", error.system_error);
}

template <class Form>
void members(Form& form, const Error& error) {
  form.always("error", ErrorDetails{error});
}

template <class Form>
void members(Form& form, const Blocked& blocked) {
  form.always("layer", Word<Layer::Limit>{blocked.layer});
  form.always("action", blocked.action);
  form.always("target", blocked.target);
  form.always("count", blocked.count);
  form.always("hint", blocked.hint);
}

template <class Form>
void members(Form& form, const Usage& usage) {
  form.always("cpu_ms", milliseconds(usage.cpu));
  form.always("peak_memory_bytes", usage.peak_memory);
}

template <class Form>
void members(Form& form, const Change& change) {
  form.always("path", change.path);
  form.always("kind", Word<Change::Kind::Deleted>{change.kind});
}

template <class Form>
void members(Form& form, const RunResult& result) {
  form.always("outcome", Word<Outcome::Cancelled>{result.outcome});
  form.always("exit_code", result.exit_code);
  form.always("signal", result.signal);
  form.always("stdout", result.out);
  form.always("stderr", result.err);
  form.always("truncated", result.truncated);
  form.always("leftovers", result.leftovers);
  form.always("duration_ms", milliseconds(result.duration));
  form.always("usage", result.usage);
  form.always("blocked", result.blocked);
  form.when(!result.out_file.empty(), "stdout_file", result.out_file);
  form.when(!result.err_file.empty(), "stderr_file", result.err_file);
  form.when_set("job", result.job);
  form.when_set("changes", result.changes);
  form.when(!result.hints.empty(), "hints", result.hints);
  form.exact_output("stdout_base64", result.out);
  form.exact_output("stderr_base64", result.err);
}

template <class Form>
void members(Form& form, const Table& table) {
  for (const char* name : {"columns", "index", "data"}) {
    const Json& list = member(table.data, name);
    form.always(name, Verbatim{list.is_array() ? list : Json::array(), schema_of_any_list});
  }
}

template <class Form>
void members(Form& form, const Display& display) {
  form.always("type", display.type);
  form.always("content", display.content);
}

template <class Form>
void members(Form& form, const Picture& picture) {
  form.always("type", picture.type);
  form.always("base64", to_base64(picture.bytes));
}

template <class Form>
void members(Form& form, const Cell& cell) {
  std::vector<std::string> images;
  for (const std::string& image : cell.images) images.push_back(to_base64(image));
  form.always("text", cell.text);
  form.always("value", cell.value);
  form.always("error", cell.error);
  // The schema does not require this member, because MCP sends images apart from the JSON.
  form.when(true, "images", images);
  form.always("tables", tables_of(cell));
  form.always("blocked", cell.blocked);
  form.always("truncated", cell.truncated);
  form.always("timed_out", cell.timed_out);
  form.always("state_lost", cell.state_lost);
  form.when(true, "displays", cell.displays);
  form.when(true, "figures", cell.figures);
  form.when_set("changes", cell.changes);
  form.when(!cell.hints.empty(), "hints", cell.hints);
}

template <class Form>
void members(Form& form, const JobState& job) {
  form.always("job", job.id);
  form.always("command", job.command);
  form.always("running", !job.result);
  form.always("pid", job.pid);
  form.when_set("main_exit_code", job.main_exit_code);
  form.when(!job.note.empty(), "note", job.note);
  form.always("stdout", job.out);
  form.always("stderr", job.err);
  form.always("stdout_end", job.out_end);
  form.always("stderr_end", job.err_end);
  form.always("result", job.result);
  form.exact_output("stdout_base64", job.out);
  form.exact_output("stderr_base64", job.err);
}

template <class Form>
void members(Form& form, const FileInfo::Details& details) {
  form.always("path", details.path);
  form.always("owner", details.owner);
  form.always("group", details.group);
  form.always("real_path", details.real_path);
  form.always("real_type", Word<FileInfo::Type::Other>{details.real_type});
  form.always("real_mode", details.real_mode);
  form.always(
      "attributes",
      Verbatim{details.attributes, [] {
                 return Json{{"type", "object"}, {"additionalProperties", {{"type", "string"}}}};
               }});
}

template <class Form>
void members(Form& form, const FileInfo& file) {
  form.always("name", file.name);
  form.always("type", Word<FileInfo::Type::Other>{file.type});
  form.always("size", file.size);
  form.always("mode", file.mode);
  form.always("modified", timestamp(file.modified));
  form.always("uid", file.uid);
  form.always("gid", file.gid);
  form.when(!file.target.empty(), "target", file.target);
  form.when_set("details", file.details);
  form.base64_if_needed("name_base64", file.name);
}

template <class Form>
void members(Form& form, const Disk& disk) {
  form.always("enforcement", disk.use.enforcement);
  form.always("limit_bytes", disk.limit);
  form.always("used_bytes", disk.use.bytes);
  form.always("files", disk.use.files);
}

template <class Form>
void members(Form& form, const Description& session) {
  form.always("id", session.info.id);
  form.always("created", timestamp(session.info.created));
  form.always("last_used", timestamp(session.info.last_used));
  form.always("running", session.info.running);
  const SessionState active = session.info.paused ? SessionState::Paused : SessionState::Running;
  form.always("state",
              Word<SessionState::Paused>{session.info.running ? active : SessionState::Stopped});
  form.always("labels", Verbatim{session.info.labels, schema_of_variables});
  form.when_set("disk", session.disk);
  form.when_set("snapshots", session.snapshots);
  form.when(!session.policy.is_null(), "policy", Verbatim{session.policy, schema_of_policy});
  form.when(!session.workspace.empty(), "workspace", session.workspace);
  form.when(!session.image.empty(), "image", session.image);
}

template <class Form>
void members(Form& form, const SessionInfo& info) {
  members(form, Description{info});
}

template <class Form>
void members(Form& form, const LayerInfo& layer) {
  form.always("id", layer.id);
  form.always("bytes", layer.bytes);
}

template <class Form>
void members(Form& form, const ImageInfo& image) {
  std::uint64_t bytes = 0;
  for (const LayerInfo& layer : image.layers) bytes += layer.bytes;
  // The names are distinct, and `variables[name]` would search all the earlier ones.
  Json::object_t variables;
  for (const auto& [name, value] : image.environment) variables.emplace_back(name, value);
  form.always("name", image.name);
  form.always("id", image.id);
  form.always("created", timestamp(image.created));
  // The schema does not require this member, because a server hides it.
  form.when(true, "source", image.source);
  form.always("is_template", image.is_template);
  form.always("has_system", image.has_system);
  form.always("user", image.user);
  form.always("working_directory", image.working_directory);
  form.always("environment", Verbatim{std::move(variables), schema_of_variables});
  form.always("bytes", bytes);
  form.always("layers", image.layers);
}

template <class Form>
void members(Form& form, const Check& check) {
  form.always("name", check.name);
  form.always("ok", check.ok);
  form.always("detail", check.detail);
  form.always("fix", check.fix);
}

template <class Form>
void members(Form& form, const Files& list) {
  form.always("files", list.files);
}

template <class Form>
void members(Form& form, const Jobs& list) {
  form.always("jobs", list.jobs);
}

template <class Form>
void members(Form& form, const Sessions& list) {
  form.always("sessions", list.sessions);
}

template <class Form>
void members(Form& form, const ImageList& list) {
  form.always("images", list.images);
}

template <class Form>
void members(Form& form, const JobNumber& number) {
  form.always("job", number.job);
}

template <class Form>
void members(Form& form, const Content& content) {
  form.always("size", content.size);
  form.when_set("text", content.text);
  form.when_set("next_offset", content.next_offset);
  form.when_set("image_type", content.image_type);
  form.when_set("next_line", content.next_line);
}

template <class Form>
void members(Form& form, const Output& output) {
  form.always("stream", Word<Stream::Stderr>{output.stream});
  form.always("base64", to_base64(output.bytes));
}

template <class Form>
void members(Form& form, const Records& page) {
  form.always("records", Verbatim{page.records, schema_of_records});
}

template <class Form>
void members(Form& form, const Report& report) {
  form.always("ok", report.problem.empty());
  form.always("problem", report.problem);
  form.always("headlines", report.headlines);
  form.always("html", report.html);
}

template <class Form>
void members(Form& form, const Token& issued) {
  form.always("token", issued.token);
  form.always("id", issued.id);
  form.when(issued.expires.has_value(), "expires", timestamp(issued.expires.value_or(0)));
}

template <class Form>
void members(Form& form, const Preview& preview) {
  form.always("url", preview.url);
  form.always("id", preview.id);
  form.always("port", preview.port);
  form.when(preview.expires.has_value(), "expires", timestamp(preview.expires.value_or(0)));
}

template <class Form>
void members(Form& form, const SessionStats& stats) {
  form.always("id", stats.id);
  form.always("state", Word<SessionState::Paused>{stats.state});
  form.always("memory_bytes", stats.memory);
  form.always("cpu_ms", stats.cpu.count());
  form.always("processes", stats.processes);
  form.always("disk_bytes", stats.disk);
}

template <class Form>
void members(Form& form, const Health& health) {
  form.always("ok", health.ok);
}

Json view(const Error& error) { return Writer().write(error); }
Json view(const Cell& cell) { return Writer().write(cell); }
Json view(const Blocked& blocked) { return Writer().write(blocked); }
Json view(const FileInfo& file) { return Writer().write(file); }
Json view(const SessionInfo& session) { return Writer().write(session); }
Json view(const ImageInfo& image) { return Writer().write(image); }
Json view(const Check& check) { return Writer().write(check); }
Json view(const Files& files) { return Writer().write(files); }
Json view(const Jobs& jobs) { return Writer().write(jobs); }
Json view(const Sessions& sessions) { return Writer().write(sessions); }
Json view(const ImageList& images) { return Writer().write(images); }
Json view(const JobNumber& number) { return Writer().write(number); }
Json view(const Content& content) { return Writer().write(content); }
Json view(const Picture& picture) { return Writer().write(picture); }
Json view(const Output& output) { return Writer().write(output); }
Json view(const Records& records) { return Writer().write(records); }
Json view(const Report& report) { return Writer().write(report); }
Json view(const Token& token) { return Writer().write(token); }
Json view(const Preview& preview) { return Writer().write(preview); }
Json view(const SessionStats& stats) { return Writer().write(stats); }
Json view(const Health& health) { return Writer().write(health); }
Json view(const RunResult& result, bool exact) { return Writer(exact).write(result); }
Json view(const JobState& job, bool exact) { return Writer(exact).write(job); }

Json view(const Policy& policy) {
  return from_toml(policy::Value::parse_own(policy.to_toml()).value_or(policy::Value()));
}

Result<Json> describe(const Session& session) {
  Description description{TRY(session.info())};
  Policy policy = TRY(session.policy());
  for (auto& [name, value] : policy.environment) value = "(set)";
  description.disk = Disk{TRY(session.disk_use()), policy.limits.disk};
  description.snapshots = TRY(session.snapshots());
  description.policy = view(policy);
  description.workspace = session.own_workspace();
  description.image = policy.filesystem.image;
  return Writer().write(description);
}

const Json& schemas() {
  static const Json all{
      {"Done", Describer::describe(Done())},
      {"Error", Describer::describe(Error())},
      {"Result", Describer::describe(RunResult())},
      {"Cell", Describer::describe(Cell())},
      {"Job", Describer::describe(JobState())},
      {"JobNumber", Describer::describe(JobNumber())},
      {"Jobs", Describer::describe(Jobs())},
      {"File", Describer::describe(FileInfo())},
      {"Files", Describer::describe(Files())},
      {"Content", Describer::describe(Content())},
      {"Picture", Describer::describe(Picture())},
      {"Session", Describer::describe(SessionInfo())},
      {"Sessions", Describer::describe(Sessions())},
      {"Image", Describer::describe(ImageInfo())},
      {"Images", Describer::describe(ImageList())},
      {"Records", Describer::describe(Records())},
      {"Report", Describer::describe(Report())},
      {"Token", Describer::describe(Token())},
      {"Preview", Describer::describe(Preview())},
      {"Stats", Describer::describe(SessionStats())},
      {"Output", Describer::describe(Output())},
      {"Health", Describer::describe(Health())},
  };
  return all;
}

std::string timestamp(std::int64_t seconds) {
  constexpr std::int64_t kEndOfYear9999 = 253'402'300'799;
  const audit::Time time{
      std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, kEndOfYear9999))};
  return audit::to_timestamp(time).substr(0, 19) + "Z";
}

}  // namespace hutch::json
