#include "session/run.hpp"

#include <fcntl.h>

#include "base/sys/text.hpp"
#include "isolation/namespaces/layout.hpp"
#include "policy/shell/programs.hpp"

namespace hutch {
namespace session {

Watched::Denials denials_through(Link& link) {
  return [&link](sys::Instant since) {
    return link.ask(ListDenials{since.time_since_epoch()}).value_or(std::vector<Blocked>());
  };
}

Result<std::unique_ptr<Run>> Run::start(std::shared_ptr<Store> store, const Connector& connect,
                                        Command command, Kind kind) {
  const auto rules = TRY(store->rules());
  std::vector<Blocked> refused =
      TRY(sandbox::check_command(command, *rules, kind == Kind::Background));
  std::unique_ptr<Run> run(new Run(std::move(store), std::move(command)));
  const Command& own = run->command_;
  if (refused.empty()) run->link_ = TRY(connect());

  audit::CommandStarted started{own.line, own.argv, own.cwd, {}, kind == Kind::Background};
  for (const auto& [name, value] : own.environment) started.variables.push_back(name);
  run->record_ = TRY(run->store_->record(started, own.environment));
  if (refused.empty()) {
    TRY(run->launch(rules, kind));
  } else {
    run->refusal_ = {.outcome = Outcome::Refused, .exit_code = 126, .blocked = std::move(refused)};
    if (own.list_changes) run->refusal_->changes.emplace();
    TRY(run->store_->record(ended_event(run->record_, *run->refusal_)));
  }
  return run;
}

Result<> Run::launch(const std::shared_ptr<const sandbox::Rules>& rules, Kind kind) {
  const Limits& limits = rules->policy().limits;
  const sandbox::Access& access = *link_->access();
  for (const char* suffix : {".stdout", ".stderr"}) {
    captures_.emplace_back(limits.output, store_->outlives_command() ? &access.files() : nullptr,
                           access.description().user, suffix);
  }
  if (command_.list_changes) before_ = TRY(list_workspace());
  const bool open_ended = kind == Kind::Background || command_.terminal;
  watched_.emplace(*store_, link_->access(), rules, denials_through(*link_));
  const Result<> started = watched_->execution().start(
      command_, open_ended ? command_.timeout : command_.timeout.value_or(limits.timeout));
  ended_ = !started;
  return started;
}

Run::~Run() {
  if (ended_ || !watched_ || link_->was_inherited()) return;
  command_.on_output = {};
  before_.reset();
  watched_->execution().cancel();
  while (!ended_) (void)poll(sys::kNever);
}

Result<std::optional<RunResult>> Run::poll(sys::Instant until) {
  if (ended_) return sys::fail(ErrorCode::InvalidArgument, "the command's result has been taken");
  ended_ = true;
  if (refusal_) return std::move(refusal_);
  if (!TRY(watched_->step(
          until, [this](Stream stream, std::string_view bytes) { receive(stream, bytes); }))) {
    ended_ = false;
    return std::nullopt;
  }
  return TRY(finish());
}

void Run::receive(Stream stream, std::string_view bytes) {
  captures_[static_cast<std::size_t>(stream)].append(bytes);
  if (command_.on_output) command_.on_output(stream, bytes);
}

Result<RunResult> Run::finish() {
  sandbox::Execution::Ending ending = watched_->finish(record_, command_.environment);
  TRY(watched_->execution().streams().delivered());
  if (store_->outlives_command()) TRY(disk::confirm_writes(store_->dir(), kData));
  RunResult& result = ending.result;
  result.out = captures_[0].text();
  result.err = captures_[1].text();
  result.out_file = captures_[0].saved_path();
  result.err_file = captures_[1].saved_path();
  result.truncated = captures_[0].truncated() || captures_[1].truncated();
  if (before_) {
    // It has run, so a failure to look must not hide its result.
    if (const Result<tree::Listing> after = list_workspace())
      result.changes = after->changes_since(*before_);
  }
  if (ending.lingers) {
    const std::string line = "(left running by) " + label();
    const Result<std::uint64_t> record = store_->record(
        audit::CommandStarted{.line = line, .background = true}, command_.environment);
    record_ = record.value_or(0);
    const Result<std::uint64_t> job = record.and_then([&](std::uint64_t) { return make_job(); });
    if (job) result.job = *job;
    if (!job) watched_->execution().cancel();
  }
  return std::move(result);
}

Result<std::uint64_t> Run::make_job() {
  if (refusal_) {
    const Blocked& first = refusal_->blocked.front();
    return sys::fail(ErrorCode::PermissionDenied, "the policy refuses " + sys::quoted(first.target),
                     first.hint);
  }
  std::vector<int> fds;
  const Adopt request{watched_->execution().hand_over(fds), label(), record_};
  const std::uint64_t job = TRY(link_->ask(request, std::move(fds)));
  watched_->execution().release();
  ended_ = true;
  return job;
}

Result<tree::Listing> Run::list_workspace() const {
  sys::Fd workspace = TRY(link_->access()->files().open_own(sandbox::kWorkspace, O_PATH));
  return tree::Listing::of(sys::Dir(std::move(workspace), sandbox::kWorkspace));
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
  if (auto* watched = run_->watched()) watched->execution().add_waits(waits);
  std::erase_if(waits, [](const pollfd& wait) { return wait.fd < 0; });
  return waits;
}

void Process::write(std::string_view bytes) {
  if (auto* watched = run_->watched()) watched->execution().streams().write(bytes);
}

void Process::close_input() {
  if (auto* watched = run_->watched()) watched->execution().streams().close_input();
}

void Process::resize(TerminalSize size) {
  if (auto* watched = run_->watched()) watched->execution().streams().resize(size);
}

void Process::signal(int number) {
  if (auto* watched = run_->watched()) watched->execution().signal(number);
}

void Process::cancel() {
  if (auto* watched = run_->watched()) watched->execution().cancel();
}

}  // namespace hutch
