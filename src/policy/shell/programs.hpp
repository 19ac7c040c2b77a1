#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hutch::shell {

/// The programs that a command line names, anywhere in its pipes, lists and substitutions.
///
/// It serves a good message, not a guarantee, so it errs towards silence: built-ins, the line's
/// own functions, names made at run time and anything nested over 64 deep are left out.
std::vector<std::string> programs_named(std::string_view line);

/// `word`, quoted if a shell would otherwise read more into it.
std::string quote(std::string_view word);

/// `line` if there is one, or else a line that would run `argv`.
std::string line_of(const std::string& line, const std::vector<std::string>& argv);

}  // namespace hutch::shell
