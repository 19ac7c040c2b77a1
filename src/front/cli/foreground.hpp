#pragma once

#include "front/cli/verb.hpp"

namespace hutch::cli {

/// Catches the first Ctrl-C, SIGTERM or SIGHUP. The result gives its number, or 0 until then.
std::function<int()> catch_stop_signals();

/// Waits for a command on the user's behalf. Ctrl-C cancels it, and a second one ends hutch at
/// once. A change of the terminal's size is passed on.
Result<RunResult> run_in_foreground(Session& session, Command command);

/// The "hutch:" lines for a result.
void say_what_happened(const RunResult& result);

TerminalSize own_terminal_size();

}  // namespace hutch::cli
