#pragma once

#include <string>
#include <string_view>

namespace hutch::session {

/// Output as it would end up on a screen: without colour codes, and with only the last version of
/// a line that was redrawn. python/hutch/_terminal.py does the same.
std::string without_redraws(std::string_view output);

}  // namespace hutch::session
