#include "front/e2b/record.hpp"

#include "base/sys/dir.hpp"

namespace hutch::e2b {
namespace {

constexpr const char* kRecordFile = "e2b.json";
constexpr std::uint64_t kRecordFormat = 1;
constexpr std::size_t kLargestRecord = 4 << 20;

Environment text_members(const Json& object) {
  Environment texts;
  for (const auto& item : object.items()) {
    if (item.value().is_string()) texts[item.key()] = item.value();
  }
  return texts;
}

std::optional<Record> parse_record(const Json& stored) {
  const auto flag = [&](const char* name) { return json::member(stored, name) == true; };
  const auto started = audit::from_timestamp(json::text(stored, "started"));
  const auto ends = audit::from_timestamp(json::text(stored, "ends"));
  if (json::count(stored, "format") != kRecordFormat || !started || !ends ||
      !json::member(stored, "size").is_object() || !json::member(stored, "network").is_object())
    return std::nullopt;
  Record record{.template_name = json::text(stored, "template"),
                .has_system = flag("has_system"),
                .variables = text_members(json::member(stored, "variables")),
                .access_token = json::text(stored, "access_token"),
                .retry_key = json::text(stored, "retry_key"),
                .retry_body = json::text(stored, "retry_body"),
                .started = *started,
                .ends = *ends,
                .timeout = std::chrono::seconds(json::count(stored, "timeout")),
                .is_paused = flag("paused"),
                .kept_memory = flag("kept_memory"),
                .auto_pause = flag("auto_pause"),
                .auto_pause_keeps_memory = flag("auto_pause_keeps_memory"),
                .auto_resume = flag("auto_resume")};
  record.size = json::member(stored, "size");
  record.network = json::member(stored, "network");
  if (stored.contains("retention"))
    record.retention = std::chrono::seconds(json::count(stored, "retention"));
  if (stored.contains("internet")) record.internet = flag("internet");
  for (const Json& name : json::member(stored, "snapshots")) {
    if (name.is_string()) record.snapshots.insert(name.get<std::string>());
  }
  for (const Json& context : json::member(stored, "contexts")) {
    record.contexts.push_back({json::text(context, "id"), json::text(context, "language"),
                               json::text(context, "cwd"), json::count(context, "count")});
  }
  return record;
}

}  // namespace

std::optional<audit::Time> Record::due() const {
  if (!is_paused) return ends;
  if (retention) return ends + *retention;
  return std::nullopt;
}

bool Record::has_expired() const {
  const std::optional<audit::Time> time = due();
  return time && *time <= audit::now() && (is_paused || !auto_pause);
}

void Record::run_for(std::chrono::seconds chosen) {
  is_paused = false;
  timeout = chosen;
  ends = audit::now() + chosen;
}

void Record::mark_paused(bool keeps_memory) {
  is_paused = true;
  kept_memory = keeps_memory;
  ends = audit::now();
}

Result<Record> read_record(const std::filesystem::path& session) {
  const Result<std::string> text = sys::Dir::open(session).and_then(
      [](const sys::Dir& dir) { return dir.read(kRecordFile, kLargestRecord); });
  if (!text && (text.error().system_error == ENOENT || text.error().system_error == ENOTDIR))
    return sys::fail(ErrorCode::SessionNotFound, "The sandbox was not found");
  std::optional<Record> record = parse_record(json::parse(TRY(text)).value_or(Json()));
  if (record) return *std::move(record);
  return sys::fail(ErrorCode::SessionDamaged,
                   "the sandbox's e2b.json is damaged, or a newer hutch wrote it",
                   "Its files can still be reached as a session.");
}

Result<> write_record(const std::filesystem::path& session, const Record& record) {
  Json stored{{"format", kRecordFormat},
              {"template", record.template_name},
              {"has_system", record.has_system},
              {"variables", record.variables},
              {"access_token", record.access_token},
              {"retry_key", record.retry_key},
              {"retry_body", record.retry_body},
              {"started", audit::to_timestamp(record.started)},
              {"ends", audit::to_timestamp(record.ends)},
              {"timeout", record.timeout.count()},
              {"paused", record.is_paused},
              {"kept_memory", record.kept_memory},
              {"auto_pause", record.auto_pause},
              {"auto_pause_keeps_memory", record.auto_pause_keeps_memory},
              {"auto_resume", record.auto_resume},
              {"size", record.size},
              {"network", record.network},
              {"snapshots", record.snapshots},
              {"contexts", Json::array()}};
  if (record.retention) stored["retention"] = record.retention->count();
  if (record.internet) stored["internet"] = *record.internet;
  for (const Context& context : record.contexts) {
    stored["contexts"].push_back({{"id", context.id},
                                  {"language", context.language},
                                  {"cwd", context.cwd},
                                  {"count", context.count}});
  }
  const std::string text = json::dump(stored);
  if (text.size() > kLargestRecord)
    return sys::fail(ErrorCode::TooLarge, "the sandbox's settings take more than 4MiB");
  return TRY(sys::Dir::open(session)).replace_file(kRecordFile, text);
}

}  // namespace hutch::e2b
