#include <unistd.h>

#include "front/cli/foreground.hpp"
#include "front/cli/options.hpp"
#include "isolation/rules.hpp"

namespace hutch::cli {
namespace {

struct RunOptions : SandboxOptions {
  std::optional<std::string> line;
  bool changes = false;
  bool background = false;
};

Result<> check_background(const RunOptions& options) {
  if (!options.session) {
    return sys::fail(ErrorCode::InvalidArgument, "--background needs a kept session",
                     "Add --session ID.");
  }
  if (!options.changes) return {};
  return sys::fail(ErrorCode::InvalidArgument, "--background cannot be used with --changes");
}

Result<bool> is_refused_as_job(Command command, const Session& session, const Host& host) {
  // Only the session can judge a user.
  command.user.clear();
  const auto rules =
      TRY(isolation::Rules::of(TRY(session.policy()), host.home, session.own_workspace()));
  return !TRY(isolation::check_command(command, *rules, true)).empty();
}

Result<int> run_in_background(Session& session, const Context& context, Command command) {
  command.keep_input_open = true;
  const std::uint64_t job = TRY(session.start_job(std::move(command)));
  TRY(session.start());
  return context.report({{"job", job}, {"session", session.id()}}, std::to_string(job) + "\n");
}

Result<int> run_command(const RunOptions& options, const Context& context) {
  Command command = TRY(options.command(context, options.line));
  command.list_changes = options.changes;
  if (options.background) TRY(check_background(options));
  Session session = TRY(options.open(context.host, false));
  if (options.background) {
    if (!TRY(is_refused_as_job(command, session, context.host)))
      return run_in_background(session, context, std::move(command));
    // It is refused below, with a result like any other command's.
    command.timeout.reset();
  }
  command.input_fd = STDIN_FILENO;
  if (!context.json) {
    command.output_fd = STDOUT_FILENO;
    command.error_fd = STDERR_FILENO;
  }
  RunResult result = TRY(run_in_foreground(session, std::move(command)));
  // What it left running lasts only as long as the sandbox.
  if (!options.session) result.job.reset();
  if (result.job) TRY(session.start());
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
  options.add_shell_to(parser);
  options.add_user_to(parser);
  parser.flag("--changes", options.changes, "List the files that it created, modified and deleted")
      .flag("--background", options.background,
            "Start it as a job, and keep the session's sandbox up")
      .does([&](Context& context) { return run_command(options, context); });
}

}  // namespace hutch::cli
