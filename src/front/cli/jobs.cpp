#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/sys/text.hpp"
#include "base/sys/transfer.hpp"
#include "front/cli/foreground.hpp"
#include "front/cli/options.hpp"
#include "front/cli/session.hpp"

namespace hutch::cli {
namespace {

struct JobOptions {
  std::string job;
  std::string signal = "KILL";
  bool follow = false;
  bool close = false;

  [[nodiscard]] Result<std::uint64_t> id() const { return parse_count(job, "a job's number"); }
};

constexpr std::chrono::hours kLongWait{24};

Result<int> list_jobs(Session& session, Context& context) {
  const std::vector<JobState> jobs = TRY(session.jobs());
  std::vector<std::vector<std::string>> rows{{"JOB", "STATE", "COMMAND"}};
  for (const JobState& job : jobs) {
    const std::string state = job.result ? std::string(to_string(job.result->outcome)) + " " +
                                               std::to_string(job.result->exit_code)
                                         : "running";
    rows.push_back({std::to_string(job.id), state, job.command.substr(0, 100)});
  }
  return context.report(json::view(json::Jobs{jobs}), table(rows));
}

Result<int> show_logs(const JobOptions& options, Session& session, const Context& context) {
  JobQuery query{.patience = options.follow ? kLongWait : std::chrono::hours(0),
                 .until_end = context.json};
  while (true) {
    const JobState state = TRY(session.read_job(TRY(options.id()), query));
    if (context.json) return context.report(json::view(state), {});
    TRY(sys::write_all(STDOUT_FILENO, state.out, "standard output"));
    TRY(sys::write_all(STDERR_FILENO, state.err, "standard error"));
    if (!options.follow || state.result) return 0;
    query.out_from = state.out_end;
    query.err_from = state.err_end;
  }
}

Result<int> await_job(const JobOptions& options, Session& session, const Context& context) {
  JobState state;
  while (!state.result)
    state = TRY(session.read_job(TRY(options.id()), {.patience = kLongWait, .until_end = true}));
  if (!context.json) say_what_happened(*state.result);
  TRY(context.report(json::view(state), {}));
  return state.result->exit_code;
}

Result<int> kill_job(const JobOptions& options, Session& session, const Context& context) {
  std::optional<int> number = sys::to_integer<int>(options.signal);
  for (int known = 1; known < SIGRTMIN; ++known) {
    const std::string name = sys::lower(sigabbrev_np(known) != nullptr ? sigabbrev_np(known) : "?");
    if (sys::lower(options.signal) == name || sys::lower(options.signal) == "sig" + name)
      number = known;
  }
  if (!number)
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(options.signal) + " is not a signal");
  TRY(session.signal_job(TRY(options.id()), *number));
  if (number == SIGKILL)
    TRY(session.read_job(TRY(options.id()), {.patience = kLongWait, .until_end = true}));
  return done(context, {});
}

Result<int> feed_job(const JobOptions& options, Session& session, const Context& context) {
  const std::uint64_t job = TRY(options.id());
  TRY(sys::pour(source_of(STDIN_FILENO),
                [&](std::string_view bytes) { return session.write_job(job, bytes); }));
  return done(context, session.write_job(job, {}, options.close));
}

}  // namespace

void define_jobs(Parser session) {
  auto& options = session.make<JobOptions>();
  const auto verb = [&](const char* name, const char* help, auto action) {
    SessionVerb made(session.verb(name, help));
    made->required("JOB", options.job, "The job's number");
    made.does([&options, action](Session& opened, Context& context) {
      return action(options, opened, context);
    });
    return made;
  };
  SessionVerb(session.verb("jobs", "List the background jobs")).does(list_jobs);
  verb("logs", "Print a job's output", show_logs)
      ->flag("-f,--follow", options.follow, "Go on until it ends");
  verb("wait", "Wait for a job, and exit as it did", await_job);
  verb("kill", "Signal all of a job's processes", kill_job)
      ->optional("--signal", "NAME", options.signal, "KILL unless given");
  verb("write", "Copy standard input to a job", feed_job)
      ->flag("--close", options.close, "Then close its input");
}

}  // namespace hutch::cli
