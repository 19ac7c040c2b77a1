#pragma once

#include "isolation/rules.hpp"

/// Some failures that the sandbox causes look like any other to the kernel, so they are not in
/// `blocked`. These hints are guessed from what a command was and what it printed.
namespace hutch::session {

struct Evidence {
  std::string_view line;
  std::string_view out;
  std::string_view err;
  int exit_code = 0;
};

/// It leaves out what `blocked` explains already.
std::vector<std::string> hints_for(const isolation::Rules& rules, const Evidence& evidence,
                                   const std::vector<Blocked>& blocked);

/// For a command whose sandbox stopped while it ran.
std::string hint_for_stop(const Policy& policy, bool is_own_workspace);

/// Whether a line ends by changing its own shell, as `cd` does.
bool ends_by_changing_its_shell(std::string_view line);

}  // namespace hutch::session
