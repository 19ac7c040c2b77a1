// Commands and terminals. Each is a job, whose note holds what E2B lists about it.

#include <csignal>
#include <cstring>
#include <thread>

#include "front/envd/handlers.hpp"
#include "front/envd/job_reader.hpp"

namespace hutch::envd {
namespace {

using enum api::Parameter::Type;

constexpr std::size_t kLargestPiece = 256 << 10;

Handled<> check_config(const Json& config) {
  return check_members(config, {{"cmd", Text}, {"args", Texts}, {"envs", TextMap}, {"cwd", Text}});
}

/// Large variables and arguments are left out, until it fits in a job's note.
std::string note_for(const Json& message) {
  Json note{{"e2b", 1}, {"terminal", json::member(message, "pty").is_object()}};
  if (const Json& tag = json::member(message, "tag"); !tag.is_null()) note["tag"] = tag;
  Json& config = note["config"] = Json::object();
  for (const char* name : {"cmd", "cwd", "args", "envs"}) {
    const Json& value = json::member(json::member(message, "process"), name);
    if (value.is_null()) continue;
    config[name] = value;
    if (json::dump(note).size() > 16 << 10) config.erase(name);
  }
  return json::dump(note);
}

/// The running jobs that were started as E2B's processes.
Handled<std::vector<Json>> running_processes(const Call& call) {
  const Json listed = TRY(call.perform("list_jobs", Json::object()));
  std::vector<Json> jobs;
  for (const Json& job : json::member(listed, "jobs")) {
    if (is_true(job, "running") && !job.contains("main_exit_code") &&
        json::count(job, "pid") != 0 && note_of(job).contains("config"))
      jobs.push_back(job);
  }
  return jobs;
}

Handled<Json> find_process(const Call& call, const Json& message) {
  const Json& selector = json::member(message, "process");
  TRY(check_members(selector, {{"pid", Count}, {"tag", Text}}));
  const bool by_tag = selector.contains("tag");
  const std::string tag = json::text(selector, "tag");
  const std::uint64_t pid = json::count(selector, "pid");
  for (Json& job : TRY(running_processes(call))) {
    if (by_tag ? json::member(note_of(job), "tag") == Json(tag) : json::count(job, "pid") == pid)
      return std::move(job);
  }
  return sys::fail(ErrorCode::NotFound,
                   "process with " +
                       (by_tag ? "tag " + sys::quoted(tag) : "pid " + std::to_string(pid)) +
                       " not found");
}

bool has_terminal(const Json& job) { return is_true(note_of(job), "terminal"); }

/// Adds a PTY message's size to the arguments of an operation.
Handled<> add_size(const Json& terminal, Json& arguments) {
  const Json& size = json::member(terminal, "size");
  TRY(check_members(size, {{"rows", Count}, {"cols", Count}}));
  arguments["rows"] = json::count(size, "rows");
  arguments["columns"] = json::count(size, "cols");
  return {};
}

Json process_event(const char* kind, Json content) {
  Json message;
  message["event"][kind] = std::move(content);
  return message;
}

Handled<> send_output(Call& call, const char* stream, std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += kLargestPiece)
    TRY(call.send(
        process_event("data", {{stream, json::to_base64(bytes.substr(at, kLargestPiece))}})));
  return {};
}

/// What E2B has no field for: why hutch stopped something, and what to do about it.
std::string advice_in(const Json& result) {
  std::string advice;
  for (const Json& blocked : json::member(result, "blocked")) {
    advice += "\nhutch blocked: " + json::text(blocked, "action") + " " +
              sys::quoted(json::text(blocked, "target")) + ". " + json::text(blocked, "hint");
  }
  for (const Json& hint : json::member(result, "hints")) advice += "\n" + hint.get<std::string>();
  return advice;
}

Handled<> send_end(Call& call, const Json& job) {
  const Json& result = json::member(job, "result");
  const std::string outcome = json::text(result, "outcome");
  if (outcome == "timeout")
    return rest::refuse(kDeadlineExceeded, ErrorCode::SessionBusy, "the command timed out");
  // Deleting a session kills its jobs, and that is not the command's own end.
  if (outcome == "cancelled") TRY(call.check_wanted());
  const bool left_others = job.contains("main_exit_code");
  if (!left_others && !has_terminal(job) && json::count(result, "leftovers") > 0) {
    TRY(send_output(call, "stderr",
                    "hutch: what the command left running was killed, as the policy says. Start it "
                    "as a background command, or set leftovers = \"keep\".\n"));
  }
  const std::uint64_t code =
      left_others ? json::count(job, "main_exit_code") : json::count(result, "exit_code");
  const std::uint64_t signal = left_others ? 0 : json::count(result, "signal");
  const char* signal_name = signal == 0 ? nullptr : sigdescr_np(static_cast<int>(signal));
  const std::string status = signal == 0
                                 ? "exit status " + std::to_string(code)
                                 : "signal: " + (signal_name != nullptr ? sys::lower(signal_name)
                                                                        : std::to_string(signal));
  Json end{{"exitCode", signal == 0 ? static_cast<int>(code) : -1},
           {"exited", signal == 0},
           {"status", status}};
  if (code != 0) end["error"] = status + advice_in(result);
  return call.send(process_event("end", std::move(end)));
}

/// A job's own complaint does not name its directory.
std::string why_not(const Call& call, const JobReader::Piece& last) {
  const std::string cwd = json::text(json::member(note_of(last.job), "config"), "cwd");
  const Handled<Json> directory = entry_at(call, call.locate(cwd));
  if (!directory && directory.error().error.code == ErrorCode::NotFound)
    return "its cwd does not exist: " + directory.error().error.message;
  return std::string(sys::trim(last.err));
}

Handled<> follow_process(Call& call, JobReader& reader) {
  JobReader::Piece piece = TRY(reader.read(0));
  while (json::count(piece.job, "pid") == 0) {
    if (piece.is_last()) return invalid("the command did not start: " + why_not(call, piece));
    TRY(call.check_wanted());
    piece = TRY(reader.read(0));
  }
  TRY(call.send(process_event("start", {{"pid", json::count(piece.job, "pid")}})));
  const bool is_terminal = has_terminal(piece.job);
  while (true) {
    TRY(send_output(call, is_terminal ? "pty" : "stdout", piece.out));
    TRY(send_output(call, is_terminal ? "pty" : "stderr", piece.err));
    if (piece.is_last()) return send_end(call, piece.job);
    TRY(call.check_wanted());
    TRY(call.keep_alive(process_event("keepalive", Json::object())));
    piece = TRY(reader.read(1));
  }
}

/// A job holds only so much input that it has not read, so this may have to wait for it.
Handled<> write_input(const Call& call, const Json& job, const Json& input) {
  using namespace std::chrono_literals;
  TRY(check_members(input, {{"stdin", Text}, {"pty", Text}}));
  const bool is_terminal = has_terminal(job);
  if (input.contains(is_terminal ? "stdin" : "pty")) {
    return invalid(is_terminal ? "the process has a terminal, so send its input to that"
                               : "the process has no terminal, so send its input to stdin");
  }
  const std::string bytes =
      TRY(json::from_base64(json::text(input, is_terminal ? "pty" : "stdin")));
  sys::Instant give_up = sys::Clock::now() + 1min;
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::string_view piece = rest.substr(0, kLargestPiece);
    Handled<Json> written = call.perform(
        "write_job", {{"job", json::count(job, "job")}, {"input_base64", json::to_base64(piece)}});
    if (written) {
      rest.remove_prefix(piece.size());
      give_up = sys::Clock::now() + 1min;
      continue;
    }
    const ErrorCode code = written.error().error.code;
    if (code == ErrorCode::InvalidArgument)
      return invalid("stdin is not enabled, or has been closed", "Start the command with stdin.");
    if (code != ErrorCode::SessionBusy || sys::Clock::now() >= give_up) TRY(std::move(written));
    TRY(call.check_wanted());
    std::this_thread::sleep_for(20ms);
  }
  return {};
}

}  // namespace

Handled<> start_process(Call& call, const Json& message) {
  const Json& config = json::member(message, "process");
  TRY(check_members(message, {{"tag", Text}, {"stdin", Flag}}));
  TRY(check_config(config));
  if (json::text(config, "cmd").empty()) return invalid("the request names no program");
  if (json::text(message, "tag").size() > 1000) return invalid("a tag can have up to 1000 bytes");

  Json arguments{{"cwd", call.locate(json::text(config, "cwd"))}, {"note", note_for(message)}};
  arguments["argv"].push_back(json::text(config, "cmd"));
  for (const Json& word : json::member(config, "args")) arguments["argv"].push_back(word);
  arguments["env"] = call.sandbox().variables;
  for (const auto& variable : json::member(config, "envs").items())
    arguments["env"][variable.key()] = variable.value();
  if (!call.user().empty()) arguments["user"] = call.user();
  if (const auto timeout = call.timeout())
    arguments["timeout"] = std::chrono::duration<double>(*timeout).count();
  if (const Json& terminal = json::member(message, "pty"); terminal.is_object()) {
    arguments["terminal"] = true;
    TRY(add_size(terminal, arguments));
  } else {
    arguments["close_stdin"] = json::member(message, "stdin") == Json(false);
  }
  JobReader reader(call);
  TRY(reader.start(std::move(arguments)));
  return follow_process(call, reader);
}

Handled<> connect_to_process(Call& call, const Json& message) {
  JobReader reader(call);
  TRY(reader.attach(TRY(find_process(call, message))));
  return follow_process(call, reader);
}

Handled<Json> list_processes(Call& call, const Json& /*message*/) {
  Json processes = Json::array();
  for (const Json& job : TRY(running_processes(call))) {
    const Json note = note_of(job);
    // Any client of the session can write a job's note.
    if (!check_config(json::member(note, "config"))) continue;
    Json process{{"pid", json::count(job, "pid")}, {"config", json::member(note, "config")}};
    if (note.contains("tag")) process["tag"] = json::text(note, "tag");
    processes.push_back(std::move(process));
  }
  return Json{{"processes", std::move(processes)}};
}

Handled<Json> resize_terminal(Call& call, const Json& message) {
  const Json job = TRY(find_process(call, message));
  if (!message.contains("pty")) return Json::object();
  Json arguments{{"job", json::count(job, "job")}};
  TRY(add_size(json::member(message, "pty"), arguments));
  return call.perform("resize_job", arguments);
}

Handled<Json> send_input(Call& call, const Json& message) {
  TRY(write_input(call, TRY(find_process(call, message)), json::member(message, "input")));
  return Json::object();
}

Handled<> stream_input(Call& call, const Json& message) {
  if (!message.contains("start")) return invalid("a stream of input must start with its process");
  Json job = TRY(find_process(call, json::member(message, "start")));
  while (const std::optional<Json> next = TRY(call.receive())) {
    if (next->contains("start")) job = TRY(find_process(call, json::member(*next, "start")));
    if (next->contains("data"))
      TRY(write_input(call, job, json::member(json::member(*next, "data"), "input")));
  }
  return call.send(Json::object());
}

Handled<Json> close_stdin(Call& call, const Json& message) {
  const Json job = TRY(find_process(call, message));
  if (has_terminal(job))
    return invalid("a terminal's input cannot be closed", "Send Ctrl-D (0x04).");
  Handled<Json> closed =
      call.perform("write_job", {{"job", json::count(job, "job")}, {"close", true}});
  const bool was_closed = !closed && closed.error().error.code == ErrorCode::InvalidArgument;
  if (!was_closed) TRY(std::move(closed));
  return Json::object();
}

Handled<Json> send_signal(Call& call, const Json& message) {
  const Json& named = json::member(message, "signal");
  const bool kills = named == Json("SIGNAL_SIGKILL") || named == Json(SIGKILL);
  if (!kills && named != Json("SIGNAL_SIGTERM") && named != Json(SIGTERM))
    return unsupported("other signals than SIGKILL and SIGTERM");
  const std::uint64_t job = json::count(TRY(find_process(call, message)), "job");
  TRY(call.perform("kill_job", {{"job", job}, {"signal", kills ? SIGKILL : SIGTERM}}));
  // Programs expect a killed process to have gone when the call returns.
  if (kills) {
    (void)call.perform("read_job", {{"job", job},
                                    {"until_end", true},
                                    {"wait", 10},
                                    {"stdout_from", kPastTheEnd},
                                    {"stderr_from", kPastTheEnd}});
  }
  return Json::object();
}

}  // namespace hutch::envd
