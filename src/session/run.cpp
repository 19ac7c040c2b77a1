#include "session/run.hpp"

#include "base/sys/text.hpp"
#include "policy/shell/programs.hpp"
#include "session/hints.hpp"

namespace hutch {
namespace session {

AuditedExecution::Denials denials_through(Link& link) {
  return [&link](sys::Instant since) {
    return link.ask(ListDenials{since.time_since_epoch()}).value_or(std::vector<Blocked>());
  };
}

Result<std::unique_ptr<Run>> Run::start(std::shared_ptr<Store> store, const Connector& connect,
                                        Command command, Kind kind) {
  std::unique_ptr<Run> run(new Run(std::move(store), std::move(command)));
  run->rules_ = TRY(run->store_->rules());
  TRY(run->choose_shell(run->rules_->policy(), kind));
  Command& own = run->command_;
  own.environment.merge(own.default_environment);
  if (own.cwd.empty()) own.cwd = own.default_cwd;
  std::vector<Blocked> refused = TRY(run->refusals(connect, kind));
  const std::shared_ptr<Link> first = refused.empty() ? TRY(connect(nullptr)) : nullptr;

  audit::CommandStarted started{own.line, own.argv, own.cwd, {}, kind == Kind::Background,
                                own.user};
  for (const auto& [name, value] : own.environment) started.variables.push_back(name);
  run->record_ = TRY(run->store_->record(started, own.environment));
  if (!refused.empty()) {
    run->refusal_ = {.outcome = Outcome::Refused, .exit_code = 126, .blocked = std::move(refused)};
    if (own.list_changes) run->refusal_->changes.emplace();
    TRY(run->store_->record(ended_event(run->record_, *run->refusal_)));
    return run;
  }
  const Result<> launched = despite_stops(
      connect, [&](const std::shared_ptr<Link>& link) { return run->launch(link, kind); }, first);
  if (launched) return run;
  run->entry_.reset();
  run->running_.reset();
  (isolation::is_stop(launched.error()) ? record_cancelled : record_failure)(*run->store_,
                                                                             run->record_);
  return sys::Failure(launched.error());
}

Result<> Run::choose_shell(const Policy& policy, Kind kind) {
  std::string name = command_.shell;
  // One user's line must not run another's functions unless the caller asks for that.
  if (name.empty() && policy.shell_state == ShellState::Keep && command_.argv.empty() &&
      command_.user.empty())
    name = "main";
  if (name.empty()) return {};
  // A session for one command has nobody to save for, and nothing to restore but a template's.
  const bool lasts = store_->outlives_command();
  NamedShell shell =
      TRY(NamedShell::for_line(name, command_, policy, lasts && kind == Kind::Foreground));
  if (lasts || (store_->image() && store_->image()->record.is_template)) shell_ = std::move(shell);
  return {};
}

Result<std::vector<Blocked>> Run::refusals(const Connector& connect, Kind kind) const {
  std::vector<Blocked> refused =
      TRY(isolation::check_command(command_, *rules_, kind == Kind::Background));
  if (refused.empty() || !shell_) return refused;
  const std::shared_ptr<Link> link = TRY(connect(nullptr));
  std::erase_if(refused, [&](const Blocked& entry) {
    return entry.layer == Layer::Command && shell_->defines(entry.target, link->guest()->files());
  });
  return refused;
}

Result<> Run::launch(const std::shared_ptr<Link>& link, Kind kind) {
  entry_ = link->commands().add(record_);
  running_.reset();
  link_ = link;
  const Limits& limits = rules_->policy().limits;
  const isolation::Files& files = link_->guest()->files();
  captures_.clear();
  for (const char* suffix : {".stdout", ".stderr"})
    captures_.emplace_back(limits.output, store_->outlives_command() ? &files : nullptr, suffix);
  if (command_.list_changes) before_ = TRY(Baseline::take(*store_, files));
  const bool open_ended = kind == Kind::Background || command_.terminal;
  running_.emplace(*store_, link_->guest(), rules_, denials_through(*link_));
  const auto timeout = open_ended ? command_.timeout : command_.timeout.value_or(limits.timeout);
  // On an image with no bash, only a line that names a shell fails for it.
  if (shell_ && rules_->image && command_.shell.empty() && !files.stat("/bin/bash")) shell_.reset();
  if (shell_) return running_->start(TRY(shell_->wrap(command_, files)), timeout);
  return running_->start(command_, timeout);
}

Run::~Run() {
  if (running_ && running_->is_inherited()) {
    (void)entry_.release();  // NOLINT(bugprone-unused-return-value): it is the parent's
    return;
  }
  if (ended_ || !running_) return;
  command_.on_output = {};
  before_.reset();
  running_->execution().cancel();
  while (!ended_) (void)poll(sys::kNever);
}

Result<std::optional<RunResult>> Run::poll(sys::Instant until) {
  if (ended_) return sys::fail(ErrorCode::InvalidArgument, "the command's result has been taken");
  ended_ = true;
  if (refusal_) return std::move(refusal_);
  const Result<bool> has_ended = running_->step(
      until, [this](Stream stream, std::string_view bytes) { receive(stream, bytes); });
  if (has_ended && !*has_ended) {
    ended_ = false;
    return std::nullopt;
  }
  entry_.reset();
  if (has_ended) return TRY(finish());
  record_failure(*store_, record_);
  return sys::Failure(has_ended.error());
}

void Run::receive(Stream stream, std::string_view bytes) {
  captures_[static_cast<std::size_t>(stream)].append(bytes);
  if (command_.on_output) command_.on_output(stream, bytes);
}

Result<RunResult> Run::finish() {
  isolation::Execution::Ending ending = running_->finish(record_, command_.environment);
  TRY(ending.delivered);
  if (store_->outlives_command()) TRY(disk::confirm_writes(store_->dir(), kData));
  RunResult& result = ending.result;
  result.out = captures_[0].text();
  result.err = captures_[1].text();
  result.out_file = captures_[0].saved_path();
  result.err_file = captures_[1].saved_path();
  result.truncated = captures_[0].truncated() || captures_[1].truncated();
  if (before_) result.changes = before_->changes(*store_, link_->guest()->files());
  add_hints(result, shell_ ? shell_->save(*store_, link_->guest()->files()) : Result<>());
  if (ending.lost_sandbox)
    result.hints.push_back(hint_for_stop(rules_->policy(), !store_->workspace().empty()));
  if (ending.lingers) {
    const std::string line = "(left running by) " + label();
    const Result<std::uint64_t> record = store_->record(
        audit::CommandStarted{.line = line, .background = true}, command_.environment);
    record_ = record.value_or(0);
    const Result<std::uint64_t> job = record.and_then([&](std::uint64_t) { return make_job(); });
    if (job) result.job = *job;
    if (!job) running_->execution().cancel();
    if (!job && record) record_cancelled(*store_, record_);
  }
  return std::move(result);
}

void Run::add_hints(RunResult& result, const Result<>& saved) const {
  result.hints =
      hints_for(*rules_, {label(), result.out, result.err, result.exit_code}, result.blocked);
  if (!saved && result.outcome == Outcome::Exited) {
    result.hints.push_back("The shell forgets this line's changes: " + saved.error().message);
  } else if (!shell_ && store_->outlives_command() && result.exit_code == 0 &&
             ends_by_changing_its_shell(command_.line)) {
    result.hints.emplace_back(
        "The next line starts in a fresh shell. To keep the directory and variables, give both "
        "lines the same shell name, or join them with &&.");
  }
}

Result<std::uint64_t> Run::make_job() {
  if (refusal_) {
    const Blocked& first = refusal_->blocked.front();
    return sys::fail(ErrorCode::PermissionDenied, "the policy refuses " + sys::quoted(first.target),
                     first.hint);
  }
  const isolation::Handover handover = TRY(running_->execution().hand_over());
  entry_.reset();
  const std::uint64_t job = TRY(link_->ask(
      Adopt{handover.state, label(), record_, command_.note, command_.reader}, handover.numbers()));
  running_->execution().release();
  ended_ = true;
  return job;
}

std::string Run::label() const {
  constexpr std::size_t kLongest = 1000;
  return shell::line_of(command_.line, command_.argv).substr(0, kLongest);
}

}  // namespace session

Process::Process(std::unique_ptr<session::Run> run) : run_(std::move(run)) {}
Process::Process(Process&&) noexcept = default;
Process& Process::operator=(Process&&) noexcept = default;
Process::~Process() = default;

Result<RunResult> Process::wait() {
  while (true) {
    if (std::optional<RunResult> result = TRY(run_->poll(sys::kNever))) return *std::move(result);
  }
}

Result<std::optional<RunResult>> Process::poll(std::chrono::milliseconds patience) {
  return run_->poll(sys::Clock::now() + patience);
}

std::vector<pollfd> Process::descriptors() const {
  std::vector<pollfd> waits;
  if (auto* execution = run_->execution()) execution->add_waits(waits);
  std::erase_if(waits, [](const pollfd& wait) { return wait.fd < 0; });
  return waits;
}

void Process::write(std::string_view bytes) {
  if (auto* execution = run_->execution()) execution->input().write(bytes);
}

void Process::close_input() {
  if (auto* execution = run_->execution()) execution->input().close_input();
}

void Process::resize(TerminalSize size) {
  if (auto* execution = run_->execution()) execution->input().resize(size);
}

void Process::signal(int number) {
  if (auto* execution = run_->execution()) execution->signal(number);
}

void Process::cancel() {
  if (auto* execution = run_->execution()) execution->cancel();
}

}  // namespace hutch
