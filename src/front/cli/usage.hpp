#pragma once

#include "front/cli/verb.hpp"

namespace hutch::cli {

/// `session pause`, `session resume` and `session stats`.
void define_usage(Parser session);
void define_top(Parser parser);

/// The parser has no list of positionals that may be empty. So if `session stats` is given no ID,
/// this adds one that stands for all.
void default_to_every_session(std::vector<std::string>& arguments);

/// "stopped", "running" or "paused".
std::string state_of(const SessionStats& stats);

}  // namespace hutch::cli
