#include "front/cli/foreground.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace hutch::cli {
namespace {

volatile std::sig_atomic_t stopped_by = 0;
volatile std::sig_atomic_t resized = 0;

void catch_signal(int number, void (*handler)(int), int flags) {
  struct sigaction action {};
  // One that the caller chose to ignore, as nohup does, stays ignored.
  if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) return;
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(number, &action, nullptr);
}

}  // namespace

std::function<int()> catch_stop_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    catch_signal(
        number, [](int caught) { stopped_by = caught; }, static_cast<int>(SA_RESETHAND));
  }
  return [] { return stopped_by; };
}

Result<RunResult> run_in_foreground(Session& session, Command command) {
  catch_stop_signals();
  if (command.terminal)
    catch_signal(
        SIGWINCH, [](int) { resized = 1; }, 0);
  Process process = TRY(session.spawn(std::move(command)));
  for (bool cancelled = false;;) {
    if (stopped_by != 0 && !std::exchange(cancelled, true)) process.cancel();
    if (resized != 0) {
      resized = 0;
      process.resize(own_terminal_size());
    }
    std::optional<RunResult> result = TRY(process.poll(std::chrono::milliseconds(250)));
    if (!result) continue;
    if (cancelled && result->outcome == Outcome::Cancelled) result->exit_code = 128 + stopped_by;
    return *std::move(result);
  }
}

void say_what_happened(const RunResult& result) {
  for (const Blocked& blocked : result.blocked) say(render(blocked));
  if (result.outcome == Outcome::Cancelled) say("the command was cancelled");
  const std::string left =
      std::to_string(result.leftovers) + (result.leftovers == 1 ? " process" : " processes");
  if (result.job) {
    say(left + " left running, as job " + std::to_string(*result.job));
  } else if (result.leftovers > 0) {
    say("killed " + left + " that the command left running; --background starts a job that lasts");
  }
  for (const std::string& hint : result.hints) {
    if (std::ranges::count(result.blocked, hint, &Blocked::hint) == 0) say(hint);
  }
  for (const Change& change : result.changes.value_or(std::vector<Change>())) {
    say(std::string(to_string(change.kind)) + " " + change.path);
  }
}

TerminalSize own_terminal_size() {
  winsize window{};
  if (ioctl(STDIN_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_row == 0) return {};
  return {window.ws_row, window.ws_col};
}

}  // namespace hutch::cli
