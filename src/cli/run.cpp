#include <unistd.h>

#include "cli/foreground.hpp"
#include "cli/options.hpp"

namespace hutch::cli {
namespace {

struct RunOptions : SandboxOptions {
  std::optional<std::string> line;
  bool changes = false;
  bool background = false;
};

Result<int> run_in_background(const RunOptions& options, const Context& context, Command command) {
  if (!options.session) {
    return sys::fail(ErrorCode::InvalidArgument, "--background needs a kept session",
                     "Add --session ID.");
  }
  Session session = TRY(options.open(context.host, true));
  command.keep_input_open = true;
  const std::uint64_t job = TRY(session.start_job(std::move(command)));
  TRY(session.start());
  return context.report({{"job", job}, {"session", session.id()}}, std::to_string(job) + "\n");
}

Result<int> run_command(const RunOptions& options, const Context& context) {
  Command command = TRY(options.command(context, options.line));
  command.list_changes = options.changes;
  if (options.background) return run_in_background(options, context, std::move(command));
  command.input_fd = STDIN_FILENO;
  if (!context.json) {
    command.output_fd = STDOUT_FILENO;
    command.error_fd = STDERR_FILENO;
  }
  Session session = TRY(options.open(context.host, false));
  const RunResult result = TRY(attend(session, std::move(command)));
  if (context.json) {
    TRY(context.report(json::view(result), {}));
  } else {
    say_what_happened(result);
  }
  return result.exit_code;
}

}  // namespace

void define_run(Parser parser) {
  auto& options = parser.make<RunOptions>();
  parser.optional("COMMAND", "", options.line,
                  "A line for the shell; or, after --, a program and its arguments");
  options.add_to(parser);
  parser.flag("--changes", options.changes, "List the files that it created, modified and deleted")
      .flag("--background", options.background,
            "Start it as a job, and keep the session's sandbox up")
      .does([&](Context& context) { return run_command(options, context); });
}

}  // namespace hutch::cli
