// A session's commands and jobs.

#include "session/run.hpp"
#include "session/state.hpp"

namespace hutch {
namespace {

using session::Run;

Result<std::unique_ptr<Run>> start_run(Session::State& state, Command command, Run::Kind kind) {
  return Run::start(state.shared_store(), state.connector(), std::move(command), kind);
}

template <class Request>
Result<typename Request::Reply> ask_about_job(Session::State& state, const Request& request,
                                              std::chrono::milliseconds wait = {}) {
  if (const auto link = TRY(state.link_if_running())) {
    auto reply = link->ask(request, {}, wait);
    if (reply || !isolation::is_stop(reply.error())) return reply;
  }
  return sys::fail(ErrorCode::NotFound, "there is no job " + std::to_string(request.job),
                   "The session's sandbox is not running, and jobs last only as long as it does.");
}

}  // namespace

Result<RunResult> Session::run(Command command) { return TRY(spawn(std::move(command))).wait(); }

Result<Process> Session::spawn(Command command) {
  return Process(TRY(start_run(*state_, std::move(command), Run::Kind::Foreground)));
}

Result<std::uint64_t> Session::start_job(Command command) {
  if (command.input_fd >= 0 || command.output_fd >= 0 || command.error_fd >= 0 ||
      command.list_changes) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "a job takes no descriptors, and lists no changes");
  }
  if (command.note.size() > 16 << 10 || command.reader.size() > 64) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "a job's note can have up to 16KiB, and a reader's name 64 bytes");
  }
  return TRY(start_run(*state_, std::move(command), Run::Kind::Background))->make_job();
}

Result<std::vector<JobState>> Session::jobs() {
  const auto link = TRY(state_->link_if_running());
  if (!link) return std::vector<JobState>();
  Result<std::vector<JobState>> listed = link->ask(session::ListJobs{});
  return listed || !isolation::is_stop(listed.error()) ? listed : std::vector<JobState>();
}

Result<JobState> Session::read_job(std::uint64_t job, const JobQuery& query) {
  return ask_about_job(*state_, session::ReadJob{job, query}, session::Jobs::patience_of(query));
}

Result<> Session::write_job(std::uint64_t job, std::string_view input, bool close) {
  TRY(ask_about_job(*state_, session::WriteJob{job, std::string(input), close}));
  return {};
}

Result<> Session::signal_job(std::uint64_t job, int signal) {
  TRY(ask_about_job(*state_, session::SignalJob{job, signal}));
  return {};
}

Result<> Session::resize_job(std::uint64_t job, TerminalSize size) {
  TRY(ask_about_job(*state_, session::ResizeJob{job, size}));
  return {};
}

Result<> Session::record_denial(const std::string& layer, const std::string& action,
                                const std::string& target, const std::string& hint) {
  if (layer.empty() || action.empty())
    return sys::fail(ErrorCode::InvalidArgument, "a denial needs a layer and an action");
  TRY(state_->store().record(audit::ApplicationDenial{layer, action, target, hint}));
  return {};
}

Result<int> Session::connect(std::uint16_t port) {
  const auto open = [&](const auto& link) { return link->guest()->connect(port); };
  return TRY(session::despite_stops(state_->connector(), open)).release();
}

}  // namespace hutch
