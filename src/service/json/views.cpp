#include "service/json/views.hpp"

#include "audit/time.hpp"
#include "base/sys/text.hpp"
#include "policy/keys.hpp"

namespace hutch::json {
namespace {

double milliseconds(std::chrono::microseconds time) {
  return static_cast<double>(time.count()) / 1000;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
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

}  // namespace

std::string timestamp(std::int64_t seconds) {
  constexpr std::int64_t kEndOfYear9999 = 253'402'300'799;
  const audit::Time time{
      std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, kEndOfYear9999))};
  return audit::to_timestamp(time).substr(0, 19) + "Z";
}

Json view(const Error& error) {
  Json body{{"code", to_string(error.code)}, {"message", error.message}, {"hint", error.hint}};
  if (error.system_error != 0) body["errno"] = error.system_error;
  return {{"error", std::move(body)}};
}

Json view(const Blocked& blocked) {
  return {{"layer", to_string(blocked.layer)},
          {"action", blocked.action},
          {"target", blocked.target},
          {"count", blocked.count},
          {"hint", blocked.hint}};
}

Json view(const RunResult& result) {
  Json body{{"outcome", to_string(result.outcome)},
            {"exit_code", result.exit_code},
            {"signal", or_null(result.signal)},
            {"stdout", result.out},
            {"stderr", result.err},
            {"truncated", result.truncated},
            {"leftovers", result.leftovers},
            {"duration_ms", milliseconds(result.duration)},
            {"usage",
             {{"cpu_ms", milliseconds(result.usage.cpu)},
              {"peak_memory_bytes", result.usage.peak_memory}}},
            {"blocked", view(result.blocked)}};
  if (!result.out_file.empty()) body["stdout_file"] = result.out_file;
  if (!result.err_file.empty()) body["stderr_file"] = result.err_file;
  if (result.job) body["job"] = *result.job;
  if (result.changes) {
    Json& changes = body["changes"] = Json::array();
    for (const Change& change : *result.changes) {
      changes.push_back({{"path", change.path}, {"kind", to_string(change.kind)}});
    }
  }
  return body;
}

Json view(const Cell& cell) {
  Json images = Json::array();
  for (const std::string& image : cell.images) images.push_back(to_base64(image));
  Json tables = Json::array();
  for (const std::string& text : cell.tables) {
    const Json table = parse(text).value_or(Json());
    const auto list = [&](const char* key) {
      return member(table, key).is_array() ? member(table, key) : Json::array();
    };
    tables.push_back(
        {{"columns", list("columns")}, {"index", list("index")}, {"data", list("data")}});
  }
  return {{"text", cell.text},
          {"value", cell.value},
          {"error", or_null(cell.error)},
          {"images", std::move(images)},
          {"tables", std::move(tables)},
          {"blocked", view(cell.blocked)},
          {"truncated", cell.truncated},
          {"timed_out", cell.timed_out},
          {"state_lost", cell.state_lost}};
}

Json view(const JobState& job) {
  return {{"job", job.id},
          {"command", job.command},
          {"running", !job.result},
          {"stdout", job.out},
          {"stderr", job.err},
          {"stdout_end", job.out_end},
          {"stderr_end", job.err_end},
          {"result", job.result ? view(*job.result) : Json()}};
}

Json view(const FileInfo& file) {
  constexpr std::array kTypes{"file", "directory", "symlink", "other"};
  Json body{{"name", file.name},
            {"type", kTypes[static_cast<int>(file.type)]},
            {"size", file.size},
            {"mode", file.mode},
            {"modified", timestamp(file.modified)}};
  if (sys::valid_utf8(file.name) != file.name) body["name_base64"] = to_base64(file.name);
  return body;
}

Json view(const SessionInfo& session) {
  return {{"id", session.id},
          {"created", timestamp(session.created)},
          {"last_used", timestamp(session.last_used)},
          {"running", session.running}};
}

Json view(const Check& check) {
  return {{"name", check.name}, {"ok", check.ok}, {"detail", check.detail}, {"fix", check.fix}};
}

Json view(const Policy& policy) {
  return from_toml(policy::Value::parse_own(policy.to_toml()).value_or(policy::Value()));
}

Result<Json> describe(const Session& session) {
  Json body = view(TRY(session.info()));
  const DiskUse disk = TRY(session.disk_use());
  Policy policy = TRY(session.policy());
  for (auto& [name, value] : policy.environment) value = "(set)";
  body["disk"] = {{"enforcement", disk.enforcement},
                  {"limit_bytes", or_null(policy.limits.disk)},
                  {"used_bytes", disk.bytes},
                  {"files", disk.files}};
  body["snapshots"] = TRY(session.snapshots());
  body["policy"] = view(policy);
  return body;
}

}  // namespace hutch::json
