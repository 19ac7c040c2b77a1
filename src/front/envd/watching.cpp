// Watching directories. Each watcher is a job that runs hutch-enter; see enter/watch.hpp.

#include <climits>
#include <mutex>
#include <set>

#include "base/sys/random.hpp"
#include "base/wire/plan.hpp"
#include "front/envd/handlers.hpp"
#include "front/envd/job_reader.hpp"

namespace hutch::envd {
namespace {

/// Splits a watcher's output into records. A command can write to it too, so it is not trusted.
class WatchRecords {
 public:
  explicit WatchRecords(JobReader& reader) : reader_(reader) {}

  /// Gives nothing if no record is whole within a second.
  Handled<std::optional<std::string>> next() {
    if (held_.find('\0', taken_) == std::string::npos) {
      held_.erase(0, std::exchange(taken_, 0));
      if (ending_) return invalid("the watch has ended: " + *ending_);
      if (held_.size() > 2 * PATH_MAX)
        return invalid("the watcher reported a path that is too long");
      const JobReader::Piece piece = TRY(reader_.read(1));
      held_ += piece.out;
      complaint_ = (complaint_ + piece.err).substr(0, 1000);
      if (piece.is_last())
        ending_ = complaint_.empty() ? "it was stopped" : sys::printable(sys::trim(complaint_));
    }
    const std::size_t end = held_.find('\0', taken_);
    if (end == std::string::npos) return std::optional<std::string>();
    const std::size_t start = std::exchange(taken_, end + 1);
    return std::optional(held_.substr(start, end - start));
  }

 private:
  JobReader& reader_;
  std::string held_;
  std::size_t taken_ = 0;
  std::string complaint_;
  std::optional<std::string> ending_;
};

/// Marks a stream as open in this process, for as long as it exists.
class OpenStream {
 public:
  explicit OpenStream(std::string name) : name_(std::move(name)) {
    const std::scoped_lock lock(mutex());
    names().insert(name_);
  }
  OpenStream(const OpenStream&) = delete;
  OpenStream& operator=(const OpenStream&) = delete;
  ~OpenStream() {
    const std::scoped_lock lock(mutex());
    names().erase(name_);
  }

  [[nodiscard]] const std::string& name() const { return name_; }

  static bool exists(const std::string& name) {
    const std::scoped_lock lock(mutex());
    return names().contains(name);
  }

 private:
  static std::mutex& mutex() {
    static std::mutex one;
    return one;
  }
  static std::set<std::string>& names() {
    static std::set<std::string> all;
    return all;
  }

  std::string name_;
};

/// A stream leaves its watcher behind if the server stops, or if the sandbox is paused at its end.
Handled<> kill_abandoned_watchers(const Call& call) {
  const Json listed = TRY(call.perform("list_jobs", Json::object()));
  for (const Json& job : json::member(listed, "jobs")) {
    const std::string stream = json::text(note_of(job), "stream");
    if (is_true(job, "running") && !stream.empty() && !OpenStream::exists(stream))
      (void)call.perform("kill_job", {{"job", json::count(job, "job")}});
  }
  return {};
}

/// Gives the job's note. With no `stream`, the watcher is polled.
Handled<Json> start_watcher(const Call& call, const Json& message, JobReader& reader,
                            const std::string& stream) {
  using enum api::Parameter::Type;
  TRY(check_members(message, {{"path", Text}, {"recursive", Flag}, {"includeEntry", Flag}}));
  const Json entry = TRY(entry_at(call, call.locate(json::text(message, "path"))));
  const std::string path = json::text(entry, "path");
  if (json::text(entry, "type") != "FILE_TYPE_DIRECTORY")
    return invalid("path is not a directory: " + sys::quoted(path));
  TRY(kill_abandoned_watchers(call));
  const Json note{{"e2b", 1},
                  {"watch", path},
                  {"entries", is_true(message, "includeEntry")},
                  {"stream", stream}};
  const Json argv{wire::kEnter, "--watch", path,
                  is_true(message, "recursive") ? "recursive" : "flat",
                  stream.empty() ? "polled" : "streamed"};
  Json arguments{{"argv", argv}, {"cwd", "/"}, {"note", json::dump(note)}};
  if (!call.user().empty()) arguments["user"] = call.user();
  TRY(reader.start(std::move(arguments)));
  return note;
}

/// Gives the records before `last`, less those that answered another request.
Handled<std::vector<std::string>> records_until(const Call& call, WatchRecords& records,
                                                const std::string& last) {
  constexpr std::size_t kMostBytes = 4 << 20;
  const sys::Instant give_up = sys::Clock::now() + std::chrono::minutes(1);
  std::vector<std::string> before;
  for (std::size_t bytes = 0; bytes <= kMostBytes && sys::Clock::now() < give_up;) {
    std::optional<std::string> record = TRY(records.next());
    if (record == last) return before;
    if (!record) {
      TRY(call.check_wanted());
      continue;
    }
    bytes += record->size() + 1;
    if (record->starts_with('.')) {
      before.clear();
    } else if (record->size() > 1) {
      before.push_back(*std::move(record));
    }
  }
  return rest::refuse(500, ErrorCode::SandboxFailed, "the watcher does not answer");
}

/// A FilesystemEvent, or null if `record` is not one.
Json event_of(const Call& call, const Json& note, const std::string& record) {
  constexpr std::array kTypes{"CREATE", "WRITE", "CHMOD", "REMOVE", "RENAME"};
  const std::size_t type =
      record.size() < 2 ? kTypes.size() : std::string_view("cwmdr").find(record[0]);
  if (type >= kTypes.size()) return {};
  const std::string name = record.substr(1);
  Json event{{"name", name}, {"type", std::string("EVENT_TYPE_") + kTypes[type]}};
  const bool is_there = record[0] != 'd' && record[0] != 'r';
  if (!is_there || !is_true(note, "entries")) return event;
  if (Handled<Json> entry = entry_at(call, json::text(note, "watch") + "/" + name))
    event["entry"] = *std::move(entry);
  return event;
}

Handled<> send_events(Call& call, const Json& note, JobReader& reader) {
  WatchRecords records(reader);
  TRY(records_until(call, records, "+"));
  TRY(call.send({{"start", Json::object()}}));
  while (true) {
    const std::optional<std::string> record = TRY(records.next());
    TRY(call.check_wanted());
    if (Json event = event_of(call, note, record.value_or("")); !event.is_null())
      TRY(call.send({{"filesystem", std::move(event)}}));
    TRY(call.keep_alive({{"keepalive", Json::object()}}));
  }
}

Handled<Json> find_watcher(const Call& call, const Json& message) {
  const std::string id = json::text(message, "watcherId");
  const Json listed = TRY(call.perform("list_jobs", Json::object()));
  for (const Json& job : json::member(listed, "jobs")) {
    const Json note = note_of(job);
    const bool was_removed = json::text(json::member(job, "result"), "outcome") == "cancelled";
    if (sys::to_integer(id) == json::count(job, "job") && note.contains("watch") &&
        json::text(note, "stream").empty() && !was_removed)
      return job;
  }
  return sys::fail(ErrorCode::NotFound, "watcher with id " + sys::quoted(id) + " not found");
}

}  // namespace

Handled<> watch_directory(Call& call, const Json& message) {
  const OpenStream stream(TRY(sys::random_name()));
  JobReader reader(call);
  const Json note = TRY(start_watcher(call, message, reader, stream.name()));
  Handled<> ended = send_events(call, note, reader);
  // A signal would wake a paused sandbox.
  const Json stats = call.perform("stats", Json::object()).value_or(Json());
  if (json::text(stats, "state") != "paused")
    (void)call.perform("kill_job", {{"job", reader.job()}});
  return ended;
}

Handled<Json> create_watcher(Call& call, const Json& message) {
  JobReader reader(call);
  TRY(start_watcher(call, message, reader, {}));
  WatchRecords records(reader);
  const auto started = records_until(call, records, "+");
  if (started) return Json{{"watcherId", std::to_string(reader.job())}};
  (void)call.perform("kill_job", {{"job", reader.job()}});
  return tl::make_unexpected(started.error());
}

// The watcher is asked, so the answer has every change that was made before this request.
Handled<Json> get_watcher_events(Call& call, const Json& message) {
  Json job = TRY(find_watcher(call, message));
  const Json note = note_of(job);
  // It writes there only why it has ended.
  job["stderr_end"] = 0;
  JobReader reader(call);
  TRY(reader.attach(job));
  // Its first read makes the job wait for this reader, and takes nothing that is for it.
  const JobReader::Piece before = TRY(reader.read(0));
  if (before.is_last())
    return invalid("the watch has ended: " + sys::quoted(sys::trim(before.err)));
  const std::string request = TRY(sys::random_name());
  TRY(call.perform("write_job", {{"job", reader.job()}, {"input", request + "\n"}}));
  WatchRecords records(reader);
  Json events = Json::array();
  for (const std::string& record : TRY(records_until(call, records, "." + request))) {
    if (is_true(note, "entries")) TRY(call.check_wanted());
    if (Json event = event_of(call, note, record); !event.is_null())
      events.push_back(std::move(event));
  }
  return Json{{"events", std::move(events)}};
}

Handled<Json> remove_watcher(Call& call, const Json& message) {
  const Json job = TRY(find_watcher(call, message));
  return call.perform("kill_job", {{"job", json::count(job, "job")}});
}

}  // namespace hutch::envd
