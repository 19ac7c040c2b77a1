#pragma once

#include <string>
#include <vector>

namespace hutch::enter {

/// What scripts expect of sudo when they are root already. The environment is always kept, since
/// it names the proxy. It returns only if no command runs, with the exit status.
int sudo(std::vector<std::string> arguments);

}  // namespace hutch::enter
