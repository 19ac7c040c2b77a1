#include <csignal>

#include "service/api/handlers.hpp"

namespace hutch::api {
namespace {

using enum Parameter::Type;
using enum Operation::Audience;
using enum Operation::Effect;

constexpr bool kRequired = true;

Parameter for_programs(const char* name, Parameter::Type type, const char* description) {
  return {name, type, description, false, false};
}

std::string argument(const Call& call, const char* name) {
  return json::text(call.arguments, name);
}

std::vector<Operation> make_table() {
  const Parameter path{"path", Text, "As the sandbox sees it. A relative one starts at /workspace.",
                       kRequired};
  const Parameter any_path{"path", Text, "As the sandbox sees it; /workspace unless given."};
  const Parameter exact_path = for_programs("path_base64", Text, "For a path that is not UTF-8.");
  const Parameter job{"job", Count, "The job's number.", kRequired};
  const Parameter snapshot{"name", Text, "Letters, digits, '.', '_' and '-'.", kRequired};
  const Parameter timeout{"timeout", Seconds, "In seconds, up to the policy's."};
  const Parameter exact =
      for_programs("exact", Flag, "Also give output that is not UTF-8 in base64.");
  const std::vector<Parameter> command{
      {"command", Text, "A line for the shell."},
      timeout,
      {"cwd", Text, "Where to start; /workspace unless given."},
      {"stdin", Text, "Its standard input."},
      for_programs("argv", Texts, "A program and its arguments, in place of `command`."),
      for_programs("env", TextMap, "Variables to add."),
      for_programs("stdin_base64", Text, "For input that is not UTF-8.")};
  const auto with = [](std::vector<Parameter> parameters, std::initializer_list<Parameter> more) {
    parameters.insert(parameters.end(), more);
    return parameters;
  };

  return {
      {"run_command",
       "Run a shell command in the sandbox and wait for it. Files in /workspace are kept between "
       "calls, and the "
       "user's uploads are read-only in /workspace/uploads. The result says what the sandbox "
       "blocked; trying that "
       "again will not help.",
       Models, Runs, with(command, {{"changes", Flag, "List the files that it changed."}, exact}),
       "Result", run_command},
      {"run_python",
       "Run Python in an interpreter that keeps its variables between calls. Gives what was "
       "printed, the last "
       "expression, and any matplotlib figures.",
       Models,
       Runs,
       {{"code", Text, "The Python to run.", kRequired}, timeout},
       "Cell",
       run_python},

      {"read_file",
       "Read a text file, 64 KiB at a time, or look at an image.",
       Models,
       Reads,
       {path, {"offset", Count, "The byte to start at."}},
       "Content",
       read_file},
      {"write_file",
       "Create or replace a text file, and any directories that it needs.",
       Models,
       Changes,
       {path, {"content", Text, "All of its text.", kRequired}},
       "Done",
       [](const Call& call) {
         return done(
             call.session.write_file(argument(call, "path"), source_of(argument(call, "content"))));
       }},
      {"edit_file",
       "Replace one passage of a text file.",
       Models,
       Changes,
       {path,
        {"old_text", Text, "Text that is in the file exactly once.", kRequired},
        {"new_text", Text, "What to put in its place.", kRequired}},
       "Done",
       edit_file},
      {"list_files",
       "List a directory.",
       Models,
       Reads,
       {any_path, exact_path},
       "Files",
       list_files},
      {"stat_file",
       "Describe a file, without following a symlink.",
       Programs,
       Reads,
       {any_path, exact_path},
       "File",
       [](const Call& call) -> Result<Answer> {
         return Answer{json::view(TRY(call.session.stat_file(TRY(bytes_argument(call, "path")))))};
       }},
      {"remove_file",
       "Remove a file, or a directory with all that is in it.",
       Programs,
       Changes,
       {path, exact_path},
       "Done",
       [](const Call& call) -> Result<Answer> {
         const std::string named = TRY(bytes_argument(call, "path"));
         if (named.empty()) return sys::fail(ErrorCode::InvalidArgument, "the path is empty");
         return done(call.session.remove_file(named));
       }},
      {"remove_upload",
       "Remove an upload.",
       Programs,
       Changes,
       {{"name", Text, "Its file name.", kRequired}},
       "Done",
       [](const Call& call) { return done(call.session.remove_upload(argument(call, "name"))); }},

      {"start_job",
       "Start a command in the background, such as a server. It has no timeout unless given.",
       Models, Runs,
       with(command, {for_programs("terminal", Flag, "Give it a terminal instead of pipes.")}),
       "JobNumber", start_job},
      {"list_jobs",
       "List the background jobs.",
       Models,
       Reads,
       {},
       "Jobs",
       [](const Call& call) -> Result<Answer> {
         return Answer{{{"jobs", json::view(TRY(call.session.jobs()))}}};
       }},
      {"read_job",
       "Read a job's output, and how it ended if it has.",
       Models,
       Reads,
       {job,
        {"stdout_from", Count, "The `stdout_end` of the last read."},
        {"stderr_from", Count, "Its `stderr_end`."},
        {"wait", Seconds, "How many seconds to wait for new output."},
        {"until_end", Flag, "Wait for its end instead."},
        exact},
       "Job",
       read_job},
      {"write_job",
       "Write to a job's standard input.",
       Models,
       Changes,
       {job,
        {"input", Text, "The text."},
        {"close", Flag, "Then close its input."},
        for_programs("input_base64", Text, "For input that is not UTF-8.")},
       "Done",
       write_job},
      {"resize_job",
       "Set the size of a job's terminal.",
       Programs,
       Changes,
       {job,
        {"rows", Count, "Its height.", kRequired},
        {"columns", Count, "Its width.", kRequired}},
       "Done",
       resize_job},
      {"kill_job",
       "Signal all of a job's processes.",
       Models,
       Changes,
       {job, {"signal", Count, "9 (KILL) unless given."}},
       "Done",
       [](const Call& call) {
         const auto number =
             call.arguments.contains("signal") ? json::count(call.arguments, "signal") : SIGKILL;
         return done(
             call.session.signal_job(json::count(call.arguments, "job"),
                                     static_cast<int>(std::min<std::uint64_t>(number, NSIG))));
       }},

      {"snapshot",
       "Save the session's files under a name, to go back to.",
       Models,
       Changes,
       {snapshot},
       "Done",
       [](const Call& call) { return done(call.session.snapshot(argument(call, "name"))); }},
      {"restore",
       "Put the files back as a snapshot has them. This ends all jobs and Python's state.",
       Models,
       Changes,
       {snapshot},
       "Done",
       [](const Call& call) { return done(call.session.restore(argument(call, "name"))); }},
      {"delete_snapshot",
       "Delete a snapshot.",
       Programs,
       Changes,
       {snapshot},
       "Done",
       [](const Call& call) { return done(call.session.remove_snapshot(argument(call, "name"))); }},

      {"describe",
       "The session's state, disk, snapshots and policy.",
       Programs,
       Reads,
       {},
       "Session",
       [](const Call& call) -> Result<Answer> {
         return Answer{TRY(json::describe(call.session))};
       }},
      {"stop",
       "End the sandbox's processes. The next command starts it again.",
       Programs,
       Changes,
       {},
       "Done",
       [](const Call& call) { return done(call.session.stop()); }},
      {"tighten",
       "Narrow the session's policy.",
       Programs,
       Changes,
       {{"policy", Text, "TOML, whose keys replace the session's.", kRequired}},
       "Done",
       [](const Call& call) { return done(call.session.tighten(argument(call, "policy"))); }},
      {"read_audit",
       "Up to 1000 records of the audit log.",
       Programs,
       Reads,
       {{"after", Count, "The `seq` of the last record already seen."},
        {"blocked", Flag, "Only what was stopped."}},
       "Records",
       read_audit},
      {"audit_report",
       "Check the audit log's chain, and sum it up as lines and as a page.",
       Programs,
       Reads,
       {},
       "Report",
       audit_report},
  };
}

}  // namespace

std::span<const Operation> operations() {
  static const std::vector<Operation> table = make_table();
  return table;
}

}  // namespace hutch::api
