#pragma once

#include "hutch/session.hpp"

namespace hutch::mcp {

/// Serves one message a line until `input` ends. Tools run side by side, and can be cancelled.
Result<> serve_lines(int input, int output, Session& session, const Command& defaults,
                     bool content_only);

}  // namespace hutch::mcp
