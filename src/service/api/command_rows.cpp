// The operations that run commands, cells and background jobs.

#include "service/api/for_models.hpp"
#include "service/api/rows.hpp"

namespace hutch::api::rows {

std::vector<Operation> for_commands() {
  const Parameter job{"job", Count, "The job's number.", kRequired};
  const Parameter user{
      .name = "user",
      .type = Text,
      .description = "On an image, who runs it: USER or USER:GROUP. It takes the operator's token.",
      .for_models = false,
      .for_operator = true};
  const Parameter timeout{.name = "timeout",
                          .type = Seconds,
                          .description = "In seconds, up to the policy's.",
                          .is_timeout = true};
  const Parameter changes{"changes", Flag, "List the files that it changed."};
  const Parameter context{"context", Text, "The name of another interpreter than the usual one."};
  const Parameter cwd{"cwd", Text, "Where to start, for this call alone."};
  const Parameter variables = for_programs("env", TextMap, "Variables to add.");
  const Parameter exact =
      for_programs("exact", Flag, "Also give output that is not UTF-8 in base64.");
  const Parameter reader = for_programs(
      "reader", Text,
      "A name for one reader. The job waits rather than lose output that this reader has yet to "
      "read, unless it stays away for a minute or asks from past the end of both streams.");
  const std::vector<Parameter> command{
      {"command", Text, "A line for the shell."},
      cwd,
      {"shell", Text, "Lines that name the same shell share a directory, variables and functions."},
      {"stdin", Text, "Its standard input."},
      for_programs("argv", Texts, "A program and its arguments, in place of `command`."),
      variables,
      user,
      for_programs("stdin_base64", Text, "For input that is not UTF-8.")};
  const auto with = [](std::vector<Parameter> parameters, std::initializer_list<Parameter> more) {
    parameters.insert(parameters.end(), more);
    return parameters;
  };

  return {
      {.name = "run_command",
       .description =
           "Run a shell command in the sandbox and wait for it. The result says what the sandbox "
           "blocked; trying that again will not help.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Command,
       .parameters = with(command, {timeout, changes, exact}),
       .result = "Result",
       .streams_output = true,
       .explain = explain_commands,
       .perform = run_command},
      {.name = "run_python",
       .description =
           "Run Python as a notebook cell, in an interpreter that keeps its variables "
           "between calls. Gives what was printed, the last expression, and any figures. "
           "`display()`, `!command` and top-level `await` work.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::LastingCommand,
       .parameters = {{"code", Text, "The Python to run.", kRequired},
                      timeout,
                      changes,
                      context,
                      variables,
                      for_programs("cwd", Text, "A directory for the interpreter to change to.")},
       .result = "Cell",
       .streams_output = true,
       .explain = explain_place,
       .perform = run_python},
      {.name = "restart_python",
       .description =
           "End the Python interpreter and its variables. The next cell starts a new one.",
       .audience = Models,
       .access = SessionToken,
       .effect = Frees,
       .need = Need::Sandbox,
       .parameters = {context},
       .result = "Done",
       .perform = restart_python},
      {.name = "start_job",
       .description =
           "Start a command in the background, such as a server. It has no timeout unless given.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::LastingCommand,
       .parameters = with(
           command, {{"timeout", Seconds, "In seconds."},
                     {"terminal", Flag, "Give it a terminal, as an interactive program needs."},
                     for_programs("rows", Count, "The terminal's first height; 24 unless given."),
                     for_programs("columns", Count, "Its first width; 80 unless given."),
                     for_programs("close_stdin", Flag, "Give it no more input than `stdin`."),
                     for_programs("note", Text, "Up to 16 KiB of text to keep with the job."),
                     reader}),
       .result = "JobNumber",
       .explain = explain_jobs,
       .perform = start_job},
      {.name = "list_jobs",
       .description = "List the background jobs.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .result = "Jobs",
       .perform = +[](const Call& call) -> Result<Answer> {
         const std::vector<JobState> jobs = TRY(call.session.jobs());
         return Answer{json::view(json::Jobs{jobs})};
       }},
      {.name = "read_job",
       .description = "Read a job's output, and how it ended if it has.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .parameters = {job,
                      {"stdout_from", Count, "The `stdout_end` of the last read."},
                      {"stderr_from", Count, "The `stderr_end` of the last read."},
                      {"wait", Seconds, "How many seconds to wait for new output."},
                      {"until_end", Flag, "Wait for its end instead."},
                      reader,
                      exact},
       .result = "Job",
       .perform = read_job},
      {.name = "write_job",
       .description = "Write to a job's standard input.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .parameters = {job,
                      {"input", Text, "The text."},
                      {"close", Flag, "Then close its input."},
                      for_programs("input_base64", Text, "For input that is not UTF-8.")},
       .result = "Done",
       .perform = write_job},
      {.name = "resize_job",
       .description = "Set the size of a job's terminal.",
       .access = SessionToken,
       .effect = Changes,
       .parameters = {job,
                      {"rows", Count, "Its height.", kRequired},
                      {"columns", Count, "Its width.", kRequired}},
       .result = "Done",
       .perform = resize_job},
      {.name = "kill_job",
       .description = "Signal all of a job's processes.",
       .audience = Models,
       .access = SessionToken,
       .effect = Frees,
       .parameters = {job, {"signal", Count, "9 (KILL) unless given."}},
       .result = "Done",
       .perform = kill_job},
  };
}

}  // namespace hutch::api::rows
