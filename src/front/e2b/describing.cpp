// What E2B's API says of sandboxes: one, a list of them, or what one uses.

#include <cmath>

#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"
#include "front/envd/envd.hpp"
#include "policy/units.hpp"

namespace hutch::e2b {
namespace {

constexpr std::uint64_t kLargestPage = 100;

/// The SDKs make addresses for a sandbox's ports from this. Without it they would use E2B's own.
constexpr const char* kNoDomain = "hutch.invalid";

Json identity_of(const std::string& id, const Record& record) {
  Json identity{{"sandboxID", id},
                {"templateID", record.template_name},
                {"alias", record.template_name},
                {"clientID", "hutch"},
                {"envdVersion", envd::kVersion}};
  identity.update(record.size);
  return identity;
}

const char* state_of(const Record& record) { return record.is_paused ? "paused" : "running"; }

Json summary_of(const Json& session, const Record& record) {
  Json summary = identity_of(json::text(session, "id"), record);
  const std::optional<audit::Time> deleted = record.is_paused ? record.due() : std::nullopt;
  summary["state"] = state_of(record);
  summary["metadata"] = json::member(session, "labels");
  summary["startedAt"] = audit::to_timestamp(record.started);
  summary["endAt"] = audit::to_timestamp(record.ends);
  summary["pausedRetentionSeconds"] = record.retention ? Json(record.retention->count()) : Json();
  summary["expiresAt"] = deleted ? Json(audit::to_timestamp(*deleted)) : Json();
  return summary;
}

/// The SDKs encode each key and value, make a query of them, and send that as one parameter.
Result<Json> metadata_filter(const Call& call) {
  std::string text = TRY(call.query("metadata"));
  std::ranges::replace(text, '+', ' ');
  const auto decode = [](std::string_view part) -> Result<std::string> {
    if (const auto once = sys::percent_decode(part))
      return sys::percent_decode(*once).value_or(*once);
    return sys::fail(ErrorCode::InvalidArgument, "'metadata' must be percent-encoded");
  };
  Json labels = Json::object();
  for (const std::string_view pair : sys::split(text, "&")) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos)
      return sys::fail(ErrorCode::InvalidArgument, "'metadata' must be pairs of KEY=VALUE");
    const std::string key = TRY(decode(pair.substr(0, equals)));
    labels[key] = TRY(decode(pair.substr(equals + 1)));
  }
  return labels;
}

/// A time in the form of RFC 3339, which has an offset and may have a fraction of a second.
Result<audit::Time> parse_time(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  std::string fraction;
  if (rest != nullptr && *rest == '.') {
    while (std::isdigit(static_cast<unsigned char>(*++rest)) != 0) fraction += *rest;
  }
  fraction.resize(6, '0');
  if (rest != nullptr) rest = strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0')
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(text) + " is not a time");
  const long offset = parts.tm_gmtoff;
  return audit::Time(std::chrono::seconds(timegm(&parts) - offset)) +
         std::chrono::microseconds(sys::to_integer(fraction).value_or(0));
}

Result<std::uint64_t> number_in_query(const Call& call, const char* name, std::uint64_t usual) {
  const std::string text = TRY(call.query(name));
  if (const auto number = text.empty() ? usual : sys::to_integer(text)) return *number;
  return sys::fail(ErrorCode::InvalidArgument, sys::quoted(name) + " must be a whole number");
}

Result<std::function<bool(const Record&)>> record_filter(const Call& call, bool is_v2) {
  const std::string states = is_v2 ? TRY(call.query("state")) : "running";
  for (const std::string_view state : sys::split(states, ",")) {
    if (state != "running" && state != "paused")
      return sys::fail(ErrorCode::InvalidArgument, "'state' must be running or paused");
  }
  const std::string name = TRY(call.query("template"));
  const std::string after = TRY(call.query("startedAfter"));
  const audit::Time earliest = after.empty() ? audit::Time() : TRY(parse_time(after));
  return [=](const Record& record) {
    return (states.empty() || states.find(state_of(record)) != std::string::npos) &&
           (name.empty() || name == record.template_name) && record.started >= earliest;
  };
}

}  // namespace

Json size_of(const Json& described) {
  const Json& limits = json::member(json::member(described, "policy"), "limits");
  const auto mebibytes = [&](const char* name) {
    return policy::parse_size(json::text(limits, name)).value_or(0) >> 20;
  };
  return {{"cpuCount", static_cast<int>(std::ceil(limits.value("cpus", 1.0)))},
          {"memoryMB", mebibytes("memory")},
          {"diskSizeMB", mebibytes("disk")}};
}

Json connection_to(const std::string& id, const Record& record) {
  Json connection = identity_of(id, record);
  connection["envdAccessToken"] = record.access_token;
  connection["trafficAccessToken"] = record.access_token;
  connection["domain"] = kNoDomain;
  return connection;
}

Handled<> reply_with_page(const Call& call, std::vector<std::pair<std::string, Json>> items,
                          bool ascending) {
  const std::uint64_t limit = TRY(number_in_query(call, "limit", kLargestPage));
  if (limit < 1 || limit > kLargestPage)
    return sys::fail(ErrorCode::InvalidArgument, "'limit' must be from 1 to 100");
  const std::string last = TRY(json::from_base64(TRY(call.query("nextToken"))));
  const auto precedes = [&](const std::string& one, const std::string& other) {
    return ascending ? one < other : other < one;
  };
  std::erase_if(items,
                [&](const auto& item) { return !last.empty() && !precedes(last, item.first); });
  std::ranges::sort(items, precedes, &std::pair<std::string, Json>::first);
  if (items.size() > limit) {
    items.resize(limit);
    call.request.exchange.add_field("X-Next-Token", json::to_base64(items.back().first));
  }
  Json page = Json::array();
  for (auto& [key, item] : items) page.push_back(std::move(item));
  return call.reply(200, page);
}

Handled<> show_sandbox(const Call& call) {
  Record record = TRY(call.open());
  const Json described = TRY(call.perform("describe"));
  record.size = size_of(described);
  Json detail = summary_of(described, record);
  detail["domain"] = kNoDomain;
  detail["allowInternetAccess"] = record.internet ? Json(*record.internet) : Json();
  if (!record.network.empty()) detail["network"] = record.network;
  detail["lifecycle"] = {{"autoResume", record.auto_resume},
                         {"onTimeout", record.auto_pause ? "pause" : "kill"}};
  if (record.is_paused) detail["pauseMode"] = record.kept_memory ? "full" : "filesystem";
  return call.reply(200, detail);
}

Handled<> list_sandboxes(const Call& call) {
  TRY(call.sign_in());
  const bool is_v2 = call.request.exchange.path().starts_with("/v2/");
  const auto is_wanted = TRY(record_filter(call, is_v2));
  const Json labels = TRY(metadata_filter(call));
  const Json listed = TRY(call.perform("list_sessions", {{"labels", labels}}));
  std::vector<std::pair<std::string, Json>> items;
  for (const Json& session : listed["sessions"]) {
    const std::string id = json::text(session, "id");
    if (!call.sign_in(id)) continue;
    const Result<Record> record = call.sandboxes.read(call.request.session);
    if (record && is_wanted(*record))
      items.emplace_back(audit::to_timestamp(record->started) + id, summary_of(session, *record));
  }
  TRY(call.sign_in());
  if (is_v2) return reply_with_page(call, std::move(items), TRY(call.query("order")) == "asc");
  Json all = Json::array();
  for (auto& [key, item] : items) all.push_back(std::move(item));
  return call.reply(200, all);
}

Handled<> show_metrics(const Call& call) {
  constexpr std::chrono::milliseconds kSampleTime{100};
  const Record record = TRY(call.open());
  const auto now = static_cast<std::uint64_t>(std::time(nullptr));
  // A client that asks for the time until now has read its clock a moment ago.
  constexpr std::uint64_t kGraceSeconds = 5;
  const std::uint64_t time = std::min(now, TRY(number_in_query(call, "end", now)));
  if (time + kGraceSeconds < now || time < TRY(number_in_query(call, "start", 0)))
    return call.reply(200, Json::array());

  Json stats = TRY(call.perform("stats"));
  double busy_cores = 0;
  if (stats["state"] == "running") {
    const sys::Instant start = sys::Clock::now();
    const double before = stats.value("cpu_ms", 0.0);
    std::this_thread::sleep_for(kSampleTime);
    stats = TRY(call.perform("stats"));
    busy_cores = (stats.value("cpu_ms", 0.0) - before) * 1000 /
                 static_cast<double>(sys::since(start).count());
  }
  const std::uint64_t cores = std::max<std::uint64_t>(json::count(record.size, "cpuCount"), 1);
  const Json sample{
      {"timestamp", json::timestamp(static_cast<std::int64_t>(time))},
      {"timestampUnix", time},
      {"cpuCount", cores},
      {"cpuUsedPct", std::clamp(100 * busy_cores / static_cast<double>(cores), 0.0, 100.0)},
      {"memUsed", stats["memory_bytes"]},
      {"memTotal", json::count(record.size, "memoryMB") << 20},
      {"memCache", 0},
      {"diskUsed", stats["disk_bytes"]},
      {"diskTotal", json::count(record.size, "diskSizeMB") << 20}};
  return call.reply(200, Json::array({sample}));
}

}  // namespace hutch::e2b
