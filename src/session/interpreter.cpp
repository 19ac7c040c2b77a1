#include "session/interpreter.hpp"

#include <csignal>

#include "base/sys/text.hpp"
#include "embedded/interpreter.hpp"
#include "isolation/paths.hpp"
#include "session/hints.hpp"
#include "session/own_files.hpp"

namespace hutch::session {
namespace {

using namespace std::chrono_literals;

/// How long an interrupted cell has to stop before its interpreter is killed.
constexpr auto kInterruptGrace = 2s;

/// The modules come on standard input, so that `ps` shows little and `pkill -f` matches little.
/// The working directory is off the path meanwhile, since it may have a file such as `signal.py`.
constexpr const char* kLoader = R"(import os, sys
here = [sys.path.pop(0)] if sys.path[0] == "" else []
requests = open(os.dup(0), "rb")
read = lambda: requests.read(int.from_bytes(requests.read(4), sys.byteorder)).decode()
for name in iter(read, ""):
    module = sys.modules[name[:-3]] = type(sys)(name[:-3])
    exec(compile(read(), "<hutch>", "exec"), vars(module))
sys.path[:0] = here
module.serve(requests, int(sys.argv.pop())))";

std::string frame(std::string_view content) {
  const auto size = static_cast<std::uint32_t>(content.size());
  return std::string(reinterpret_cast<const char*>(&size), sizeof size).append(content);
}

std::size_t output_limit(const isolation::Rules& rules) {
  return std::min<std::uint64_t>(rules.policy().limits.output, 4 << 20);
}

Result<std::string> frames_for(const CellRequest& request) {
  const CellOptions& options = request.options;
  std::string variables;
  for (const auto& [name, value] : options.environment) variables += name + "=" + value + '\0';
  const std::string cwd = TRY(
      isolation::inside_path(options.cwd, request.rules->start_directory, request.rules->home()));
  return frame(options.cwd.empty() ? "" : cwd) + frame(variables) + frame(request.code);
}

}  // namespace

std::string lasting_bounds(const isolation::Rules& rules) {
  const Policy& policy = rules.policy();
  // A running sandbox can only gain variables, so their number shows a change.
  return std::to_string(policy.limits.file_size) + " " + std::to_string(policy.limits.output) +
         " " + std::to_string(policy.environment.size()) +
         (policy.commands ? "\n" + sys::join(*policy.commands, {"\0", 1}) : "");
}

Interpreter::Interpreter(Store& store, std::shared_ptr<Link> link, const CellRequest& request)
    : store_(store),
      link_(std::move(link)),
      bounds_(lasting_bounds(*request.rules)),
      process_(store, link_->guest(), request.rules, denials_through(*link_)) {}

Result<std::unique_ptr<Interpreter>> Interpreter::start(Store& store, std::shared_ptr<Link> link,
                                                        const CellRequest& request) {
  std::unique_ptr<Interpreter> made(new Interpreter(store, std::move(link), request));
  Command command{.argv = {"python3", "-c", kLoader, std::to_string(output_limit(*request.rules))},
                  .environment = request.options.environment,
                  .cwd = request.options.cwd,
                  .keep_input_open = true};
  for (const auto& [name, source] : embedded::kInterpreter)
    command.input += frame(name) + frame(source);
  command.input += frame("");
  TRY(made->process_.start(command, std::nullopt));
  return made;
}

Result<std::unique_ptr<Interpreter>> Interpreter::adopt(Store& store, std::shared_ptr<Link> link,
                                                        const CellRequest& request,
                                                        isolation::Handover handover) {
  std::unique_ptr<Interpreter> made(new Interpreter(store, std::move(link), request));
  TRY(made->process_.adopt(handover.state, handover.fds));
  return made;
}

bool Interpreter::can_serve(const std::shared_ptr<Link>& link, const isolation::Rules& rules) {
  return link == link_ && lasting_bounds(rules) == bounds_ &&
         execution().step({}, [](Stream, std::string_view) {}) == false;
}

Result<Cell> Interpreter::run(const CellRequest& request, const std::function<bool()>& must_stop) {
  const CellOptions& options = request.options;
  const isolation::Files& files = link_->guest()->files();
  std::optional<Baseline> before;
  if (options.list_changes) before = TRY(Baseline::take(store_, files));
  const std::string frames = TRY(frames_for(request));

  audit::CommandStarted event{.argv = {"python3", "-c", std::string(request.code)},
                              .cwd = options.cwd};
  for (const auto& [name, value] : options.environment) event.variables.push_back(name);
  const std::uint64_t record = TRY(store_.record(event, options.environment));
  CommandTable::Entry entry = link_->commands().add(record);
  const sys::Instant started = sys::Clock::now();
  execution().input().write(frames);
  CellReader reader(output_limit(*request.rules), options.on_output);
  Result<bool> ended = await(reader, started + request.timeout(), must_stop);
  entry.reset();
  if (!ended) {
    complaints_ = ended.error().message;
    execution().cancel();
  }
  Cell cell = reader.take_cell();
  conclude(cell, request, record, started, ended.value_or(true));
  if (before) cell.changes = before->changes(store_, files);
  save_figures(cell);
  cell.hints = hints_for(
      *request.rules, {{}, cell.text, cell.error.value_or(""), cell.error ? 1 : 0}, cell.blocked);
  TRY(disk::confirm_writes(store_.dir(), kData));
  return cell;
}

Result<bool> Interpreter::await(CellReader& reader, sys::Instant deadline,
                                const std::function<bool()>& must_stop) {
  const isolation::Receiver receive = [&](Stream stream, std::string_view bytes) {
    if (stream == Stream::Stdout) return reader.feed(bytes);
    complaints_.append(bytes).erase(
        0, complaints_.size() - std::min<std::size_t>(complaints_.size(), 2000));
  };
  timed_out_ = false;
  bool stopping = false;
  sys::Instant next_check = sys::Clock::now() + 50ms;
  while (!reader.is_done() || reader.is_broken()) {
    if (TRY(process_.step(std::min(deadline, next_check), receive))) return true;
    const sys::Instant now = sys::Clock::now();
    const bool asked = now >= next_check && !stopping && must_stop();
    if (now >= next_check) next_check = now + 50ms;
    if (reader.is_broken() || (stopping && now >= deadline)) {
      execution().cancel();
      while (!TRY(process_.step(sys::kNever, receive))) {
      }
      return true;
    }
    if (asked || now >= deadline) {
      timed_out_ = !asked;
      stopping = true;
      deadline = now + kInterruptGrace;
      execution().signal(SIGINT);
    }
  }
  return execution().catch_up(receive);
}

void Interpreter::conclude(Cell& cell, const CellRequest& request, std::uint64_t record,
                           sys::Instant started, bool ended) {
  const Environment& secrets = request.options.environment;
  isolation::Findings& findings = execution().findings();
  cell.timed_out = timed_out_;
  if (cell.timed_out) findings.add_limit("timeout");
  process_.look_around(started);
  if (ended) {
    const RunResult result = execution().finish().result;
    (void)store_.record(ended_event(record, result), secrets);
    cell.blocked = result.blocked;
    cell.state_lost = true;
    cell.error = "The interpreter ended (" + std::string(to_string(result.outcome)) + ", status " +
                 std::to_string(result.exit_code) +
                 "), so its state is lost. The next cell starts a new one.\n" + complaints_;
    if (result.exit_code == 127 && complaints_.starts_with("hutch: cannot run python3"))
      cell.error = "The image has no python3, so cells cannot run until that is installed.";
    return;
  }
  const RunResult result{
      .outcome = cell.timed_out ? Outcome::Timeout : Outcome::Exited,
      .exit_code = cell.timed_out ? 124 : static_cast<int>(cell.error.has_value()),
      .duration = sys::since(started),
      .blocked = std::exchange(findings.blocked, {})};
  (void)store_.record(ended_event(record, result, std::exchange(findings.activity, {})), secrets);
  cell.blocked = result.blocked;
}

// The images are in the result anyway, so one that cannot be saved only has no path.
void Interpreter::save_figures(Cell& cell) {
  constexpr std::size_t kKeptFigures = 64;
  if (cell.images.empty()) return;
  const isolation::Files& files = link_->guest()->files();
  const std::string start = next_in(files, "/var/tmp/hutch-figures", kKeptFigures);
  for (const std::string& image : cell.images) {
    std::string path = start + "-" + std::to_string(cell.figures.size() + 1) + ".png";
    if (!write_own_file(store_, files, path, image)) return;
    cell.figures.push_back(std::move(path));
  }
}

}  // namespace hutch::session
