#include "service/api/for_models.hpp"
#include "service/api/handlers.hpp"

namespace hutch::api {
namespace {

using enum Parameter::Type;
using enum Operation::Audience;
using enum Operation::Access;
using enum Operation::Effect;
using registry::Need;
using Body = Route::Body;

constexpr bool kRequired = true;

Parameter for_programs(const char* name, Parameter::Type type, const char* description) {
  return {name, type, description, false, false};
}

std::string argument(const Call& call, const char* name) {
  return json::text(call.arguments, name);
}

std::vector<Operation> make_table() {
  const Parameter path{"path", Text,
                       "As the sandbox sees it. A relative one starts at the workspace, whatever "
                       "directory a shell is in.",
                       kRequired};
  const Parameter any_path{"path", Text, "As the sandbox sees it; the workspace unless given."};
  const Parameter exact_path = for_programs("path_base64", Text, "For a path that is not UTF-8.");
  const Parameter upload{"name", Text, "Its file name.", kRequired};
  const Parameter executable{"executable", Flag, "Let commands execute it."};
  const Parameter policy{"policy", Text, "TOML, whose keys narrow the server's policy."};
  const Parameter job{"job", Count, "The job's number.", kRequired};
  const Parameter snapshot{"name", Text, "Letters, digits, '.', '_' and '-'.", kRequired};
  const Parameter image{"name", Text, "Letters, digits and any of . _ - : / @", kRequired};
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

  const std::string sessions = "/v1/sessions";
  const std::string session = sessions + "/{id}";

  std::vector<Operation> table{
      // Commands.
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
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {context},
       .result = "Done",
       .perform = restart_python},

      // Files.
      {.name = "read_file",
       .description = "Read a text file, or a range of its lines, 64 KiB at a time.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {path,
                      {"offset", Count, "The byte to start at."},
                      {"start_line", Count, "The first line to give, counting from 1."},
                      {"end_line", Count, "The last line to give."}},
       .result = "Content",
       .perform = read_file},
      {.name = "view_image",
       .description =
           "Look at an image, such as a figure that Python made. A large one is scaled down.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {path},
       .result = "Picture",
       .gives_only_images = true,
       .perform = view_image},
      {.name = "write_file",
       .description = "Create or replace a text file, and any directories that it needs.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {path, {"content", Text, "All of its text.", kRequired}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(
             call.session.write_file(argument(call, "path"), source_of(argument(call, "content"))));
       }},
      {.name = "edit_file",
       .description = "Replace one passage of a text file.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {path,
                      {"old_text", Text, "Text that is in the file exactly once.", kRequired},
                      {"new_text", Text, "What to put in its place.", kRequired}},
       .result = "Done",
       .perform = edit_file},
      {.name = "list_files",
       .description = "List a directory.",
       .audience = Models,
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {any_path, {"recursive", Flag, "List all that is beneath it."}, exact_path},
       .result = "Files",
       .perform = list_files},
      {.name = "stat_file",
       .description = "Describe a file, without following a symlink.",
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .parameters = {any_path, exact_path},
       .result = "File",
       .perform = +[](const Call& call) -> Result<Answer> {
         return Answer{json::view(TRY(call.session.stat_file(TRY(bytes_argument(call, "path")))))};
       }},
      {.name = "remove_file",
       .description = "Remove a file, or a directory with all that is in it.",
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .parameters = {path, exact_path},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         const std::string named = TRY(bytes_argument(call, "path"));
         if (named.empty()) return sys::fail(ErrorCode::InvalidArgument, "the path is empty");
         return done(call.session.remove_file(named));
       }},
      {.name = "download_file",
       .description = "Get a file's bytes.",
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .route = {"GET", session + "/file", Body::None},
       .parameters = {path},
       .result = "application/octet-stream",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.read_file(argument(call, "path"), call.output));
       }},
      {.name = "store_file",
       .description = "Create or replace a file.",
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .route = {"PUT", session + "/file", Body::Bytes},
       .parameters = {path, executable},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         const std::string named = argument(call, "path");
         return done(is_set(call, "executable") ? call.session.write_program(named, call.input)
                                                : call.session.write_file(named, call.input));
       }},
      {.name = "download_folder",
       .description = "Get what is in a directory, as a tar. Its symlinks may lead anywhere.",
       .access = SessionToken,
       .effect = Reads,
       .need = Need::Sandbox,
       .route = {"GET", session + "/folder", Body::None},
       .parameters = {path},
       .result = "application/x-tar",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.read_folder(argument(call, "path"), call.output));
       }},
      {.name = "store_folder",
       .description = "Add what is in a tar to a directory, which is made if need be.",
       .access = SessionToken,
       .effect = Changes,
       .need = Need::Sandbox,
       .route = {"PUT", session + "/folder", Body::Bytes},
       .parameters = {path},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.write_folder(argument(call, "path"), call.input));
       }},
      {.name = "store_folder_upload",
       .description = "Add a read-only folder to the uploads, from a tar of what is in it.",
       .access = SessionToken,
       .effect = Changes,
       .route = {"PUT", session + "/upload_folder", Body::Bytes},
       .parameters = {upload},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.upload_folder(argument(call, "name"), call.input));
       }},
      {.name = "store_upload",
       .description = "Add a read-only upload.",
       .access = SessionToken,
       .effect = Changes,
       .route = {"PUT", session + "/upload", Body::Bytes},
       .parameters = {upload, executable},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(
             call.session.upload(argument(call, "name"), call.input, is_set(call, "executable")));
       }},
      {.name = "remove_upload",
       .description = "Remove an upload.",
       .access = SessionToken,
       .effect = Changes,
       .parameters = {upload},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.remove_upload(argument(call, "name")));
       }},

      // Background jobs.
      {.name = "start_job",
       .description =
           "Start a command in the background, such as a server. It has no timeout unless given.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .need = Need::LastingCommand,
       .parameters = with(
           command, {{"timeout", Seconds, "In seconds."},
                     {"terminal", Flag, "Give it a terminal, as an interactive program needs."}}),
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
       .effect = Changes,
       .parameters = {job, {"signal", Count, "9 (KILL) unless given."}},
       .result = "Done",
       .perform = kill_job},

      // Snapshots and archives.
      {.name = "snapshot",
       .description = "Save the session's files under a name, to go back to.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .parameters = {snapshot},
       .result = "Done",
       .explain = explain_snapshots,
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.snapshot(argument(call, "name")));
       }},
      {.name = "restore",
       .description =
           "Put the files back as a snapshot has them. This ends all jobs and Python's state.",
       .audience = Models,
       .access = SessionToken,
       .effect = Changes,
       .parameters = {snapshot},
       .result = "Done",
       .explain = explain_snapshots,
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.restore(argument(call, "name")));
       }},
      {.name = "delete_snapshot",
       .description = "Delete a snapshot.",
       .access = SessionToken,
       .effect = Changes,
       .parameters = {snapshot},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.remove_snapshot(argument(call, "name")));
       }},
      {.name = "export_session",
       .description = "Get the session's files as a tar.",
       .access = SessionToken,
       .effect = Reads,
       .route = {"GET", session + "/archive", Body::None},
       .result = "application/x-tar",
       .perform = export_session},
      {.name = "import_session",
       .description = "Make a session from an exported tar.",
       .access = Operator,
       .effect = Changes,
       .route = {"PUT", session + "/archive", Body::Bytes},
       .parameters = {policy},
       .result = "Session",
       .perform = import_session},

      // Images and templates.
      {.name = "commit",
       .description = "Make a template from the session's files, for new sessions to start from.",
       .access = Operator,
       .effect = Changes,
       .parameters = {image},
       .result = "Image",
       .perform = commit_session},
      {.name = "list_images",
       .description = "List the images and templates.",
       .access = Operator,
       .effect = Reads,
       .route = {"GET", "/v1/images", Body::None},
       .result = "Images",
       .redacted = {"images/*/source"},
       .perform = list_images},
      {.name = "show_image",
       .description = "Describe an image or a template.",
       .access = Operator,
       .effect = Reads,
       .route = {"GET", "/v1/image", Body::None},
       .parameters = {image},
       .result = "Image",
       .redacted = {"source"},
       .perform = show_image},
      {.name = "delete_image",
       .description = "Delete an image or a template that no session uses.",
       .access = Operator,
       .effect = Changes,
       .route = {"DELETE", "/v1/image", Body::None},
       .parameters = {image},
       .result = "Done",
       .perform = delete_image},

      // One session and its audit log.
      {.name = "describe",
       .description = "The session's state, disk, snapshots and policy.",
       .access = SessionToken,
       .effect = Reads,
       .result = "Session",
       .redacted = {"workspace", "policy/filesystem/root", "policy/filesystem/mounts/*/source",
                    "policy/network/allow/*/credential"},
       .perform = +[](const Call& call) -> Result<Answer> {
         return Answer{TRY(json::describe(call.session))};
       }},
      {.name = "stop",
       .description = "End the sandbox's processes. The next command starts it again.",
       .access = SessionToken,
       .effect = Stops,
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> { return done(call.session.stop()); }},
      {.name = "tighten",
       .description = "Narrow the session's policy.",
       .access = SessionToken,
       .effect = Changes,
       .parameters = {{"policy", Text, "TOML, whose keys replace the session's.", kRequired}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.tighten(argument(call, "policy")));
       }},
      {.name = "read_audit",
       .description = "Read a page of the audit log: up to 1000 records, or about 8 MiB.",
       .access = SessionToken,
       .effect = Reads,
       .parameters = {{"after", Count, "The `seq` of the last record already seen."},
                      {"blocked", Flag, "Only what was stopped."}},
       .result = "Records",
       .redacted = {"records/*/toml"},
       .perform = read_audit},
      {.name = "audit_report",
       .description = "Check the audit log's chain, and sum it up as lines and as a page.",
       .access = SessionToken,
       .effect = Reads,
       .result = "Report",
       .perform = audit_report},
      {.name = "record_denial",
       .description = "Add something that the application's own checks refused to the audit log.",
       .access = Operator,
       .effect = Changes,
       .parameters = {{"layer", Text, "The application's name for its check.", kRequired},
                      {"action", Text, "What was tried, such as \"read\".", kRequired},
                      {"target", Text, "What it was tried on.", kRequired},
                      {"hint", Text, "Why it was refused."}},
       .result = "Done",
       .perform = +[](const Call& call) -> Result<Answer> {
         return done(call.session.record_denial(argument(call, "layer"), argument(call, "action"),
                                                argument(call, "target"), argument(call, "hint")));
       }},

      // A server's sessions.
      {.name = "list_sessions",
       .description = "List the sessions.",
       .access = Operator,
       .effect = Reads,
       .route = {"GET", sessions, Body::None},
       .result = "Sessions",
       .perform = list_sessions},
      {.name = "open_session",
       .description = "Make a session, unless it exists.",
       .access = Operator,
       .effect = Changes,
       .route = {"POST", sessions, Body::Json},
       .parameters = {{"id", Text, "A random one unless given."}, policy},
       .result = "Session",
       .perform = open_session},
      {.name = "delete_session",
       .description = "Stop a session and delete all of it.",
       .access = Operator,
       .effect = Changes,
       .route = {"DELETE", session, Body::None},
       .result = "Done",
       .perform = delete_session},
      {.name = "fork_session",
       .description = "Make a session with the same files and policy.",
       .access = Operator,
       .effect = Changes,
       .route = {"POST", session + "/fork", Body::Json},
       .parameters = {{"id", Text, "The new session's ID; a random one unless given."},
                      {"snapshot", Text,
                       "A snapshot whose files it gets, in place of the current ones."}},
       .result = "Session",
       .perform = fork_session},
      {.name = "issue_token",
       .description = "Make a token for this session alone.",
       .access = Operator,
       .effect = Changes,
       .route = {"POST", session + "/token", Body::None},
       .result = "Token",
       .perform = issue_token},
  };
  for (Operation& operation : table) {
    if (operation.route.path.empty()) operation.route.path = session + "/" + operation.name;
  }
  return table;
}

}  // namespace

std::span<const Operation> operations() {
  static const std::vector<Operation> table = make_table();
  return table;
}

}  // namespace hutch::api
