#include <cmath>
#include <csignal>

#include "base/sys/clock.hpp"
#include "base/sys/text.hpp"
#include "service/api/handlers.hpp"
#include "service/api/image_check.hpp"
#include "session/render.hpp"

namespace hutch::api {
namespace {

using namespace std::chrono_literals;

constexpr auto kCancelCheck = 50ms;

std::optional<std::chrono::milliseconds> seconds(const Call& call, const char* name) {
  const Json& value = json::member(call.arguments, name);
  constexpr double kRoundingError = 1e-6;
  if (!value.is_number()) return std::nullopt;
  return std::chrono::milliseconds(
      static_cast<std::int64_t>(std::ceil(value.get<double>() * 1000 - kRoundingError)));
}

Environment variables_of(const Call& call) {
  Environment variables;
  for (const auto& variable : json::member(call.arguments, "env").items())
    variables[variable.key()] = variable.value();
  return variables;
}

std::string context_of(const Call& call) {
  const std::string named = json::text(call.arguments, "context");
  return named.empty() ? call.cell_defaults.context : named;
}

TerminalSize terminal_size_of(const Call& call) {
  TerminalSize size;
  for (auto [name, value] : {std::pair{"rows", &size.rows}, {"columns", &size.columns}}) {
    if (call.arguments.contains(name))
      *value = std::min<std::uint64_t>(json::count(call.arguments, name), UINT16_MAX);
  }
  return size;
}

Result<Command> command_of(const Call& call) {
  const Json& arguments = call.arguments;
  Command command = call.defaults;
  command.line = json::text(arguments, "command");
  for (const Json& word : json::member(arguments, "argv")) command.argv.push_back(word);
  if (!arguments.contains("command") && command.argv.empty()) {
    return sys::fail(ErrorCode::InvalidArgument, "give 'command' or 'argv'");
  }
  command.environment = variables_of(call);
  command.cwd = json::text(arguments, "cwd");
  if (arguments.contains("shell")) command.shell = json::text(arguments, "shell");
  if (arguments.contains("user")) command.user = json::text(arguments, "user");
  if (arguments.contains("timeout")) command.timeout = seconds(call, "timeout");
  command.input = TRY(bytes_argument(call, "stdin"));
  command.list_changes = is_set(call, "changes");
  if (is_set(call, "terminal")) command.terminal.emplace();
  return command;
}

/// `render` leaves a command's changes out, but a model that asked for them may see only the text.
std::string command_text(RunResult result) {
  if (result.changes)
    result.hints.insert(result.hints.begin(), session::describe_changes(*result.changes));
  return render(result);
}

std::string job_text(const JobState& job) {
  RunResult shown = job.result.value_or(RunResult());
  shown.out = job.out;
  shown.err = job.err;
  return command_text(shown) +
         (job.result
              ? "[the job has ended]"
              : "[still running; to read on, pass stdout_from=" + std::to_string(job.out_end) +
                    " and stderr_from=" + std::to_string(job.err_end) + "]");
}

}  // namespace

Result<std::string> bytes_argument(const Call& call, const std::string& name) {
  if (!call.arguments.contains(name + "_base64")) return json::text(call.arguments, name);
  return json::from_base64(json::text(call.arguments, name + "_base64"));
}

Result<Answer> run_command(const Call& call) {
  Process process = TRY(call.session.spawn(TRY(command_of(call))));
  std::optional<RunResult> result;
  for (sys::Instant check = sys::Clock::now() + kCancelCheck;
       !(result = TRY(process.poll(kCancelCheck)));) {
    if (sys::Clock::now() < check) continue;
    check = sys::Clock::now() + kCancelCheck;
    if (is_cancelled(call)) process.cancel();
  }
  Answer answer{json::view(*result, is_set(call, "exact"))};
  answer.text = [ended = *std::move(result)] { return command_text(ended); };
  return answer;
}

Result<Answer> run_python(const Call& call) {
  CellOptions options{.context = context_of(call),
                      .timeout = seconds(call, "timeout"),
                      .environment = variables_of(call),
                      .cwd = json::text(call.arguments, "cwd"),
                      .list_changes = is_set(call, "changes"),
                      .on_output = call.defaults.on_output,
                      .interrupted = call.cancelled,
                      .linger = call.cell_defaults.linger};
  options.environment.merge(Environment(call.defaults.default_environment));
  if (options.cwd.empty()) options.cwd = call.defaults.default_cwd;
  if (!options.timeout) options.timeout = call.defaults.timeout;
  const auto cell = std::make_shared<const Cell>(
      TRY(call.session.run_cell(json::text(call.arguments, "code"), options)));
  Answer answer{json::view(*cell), [cell] { return render(*cell); }};
  for (const std::string& image : cell->images) {
    if (const Result<std::string> type = check_image(image)) {
      answer.images.push_back({*type, image});
    } else {
      answer.notes.push_back("an image is left out, because " + type.error().message);
    }
  }
  return answer;
}

Result<Answer> restart_python(const Call& call) {
  return done(call.session.restart_python(context_of(call)));
}

Result<Answer> start_job(const Call& call) {
  Command command = TRY(command_of(call));
  command.keep_input_open = !is_set(call, "close_stdin");
  command.note = json::text(call.arguments, "note");
  command.reader = json::text(call.arguments, "reader");
  if (command.terminal) command.terminal = terminal_size_of(call);
  if (!call.arguments.contains("timeout")) command.timeout.reset();
  return Answer{json::view(json::JobNumber{TRY(call.session.start_job(std::move(command)))})};
}

Result<Answer> read_job(const Call& call) {
  const sys::Instant deadline = sys::Clock::now() + seconds(call, "wait").value_or(0ms);
  JobQuery query{json::count(call.arguments, "stdout_from"),
                 json::count(call.arguments, "stderr_from"),
                 {},
                 is_set(call, "until_end"),
                 json::text(call.arguments, "reader")};
  while (true) {
    query.patience = std::chrono::milliseconds(std::min(sys::poll_timeout(deadline), 250));
    const JobState job = TRY(call.session.read_job(json::count(call.arguments, "job"), query));
    const bool has_news = job.result || (job.main_exit_code && !query.reader.empty()) ||
                          (!query.until_end && !(job.out + job.err).empty());
    if (!has_news && sys::Clock::now() < deadline && !is_cancelled(call)) continue;
    return Answer{json::view(job, is_set(call, "exact")), [job] { return job_text(job); }};
  }
}

Result<Answer> write_job(const Call& call) {
  return done(call.session.write_job(json::count(call.arguments, "job"),
                                     TRY(bytes_argument(call, "input")), is_set(call, "close")));
}

Result<Answer> resize_job(const Call& call) {
  return done(call.session.resize_job(json::count(call.arguments, "job"), terminal_size_of(call)));
}

Result<Answer> kill_job(const Call& call) {
  const std::uint64_t number =
      call.arguments.contains("signal") ? json::count(call.arguments, "signal") : SIGKILL;
  return done(call.session.signal_job(json::count(call.arguments, "job"),
                                      static_cast<int>(std::min<std::uint64_t>(number, NSIG))));
}

}  // namespace hutch::api
