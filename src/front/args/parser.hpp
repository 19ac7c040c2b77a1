#pragma once

#include <functional>

#include "hutch/session.hpp"
#include "service/json/views.hpp"

namespace CLI {
class App;
}

/// Reads the command lines of `hutch` and `hutch-serve`, and prints their answers.
namespace hutch::args {

inline constexpr int kOwnFailure = 125;

/// What every verb is given.
struct Context {
  Host host;
  bool json = false;
  std::optional<std::vector<std::string>> argv;  ///< What followed "--".

  /// Prints the JSON if that was asked for, or else the text. Gives the exit status 0.
  [[nodiscard]] Result<int> report(const json::Json& value, const std::string& text) const;
};

using Action = std::function<Result<int>(Context&)>;

/// A verb's flags, as a thin layer over CLI11, which is slow to compile.
class Parser {
 public:
  Parser(CLI::App& app, Action& chosen, Context& context)
      : app_(app), chosen_(chosen), context_(context) {}

  /// `name` is "ID" for a positional, or "-s,--session" for an option.
  Parser& required(const std::string& name, std::string& value, const std::string& help);
  Parser& required(const std::string& name, std::vector<std::string>& values,
                   const std::string& help);
  Parser& optional(const std::string& name, const std::string& kind, std::string& value,
                   const std::string& help);
  Parser& optional(const std::string& name, const std::string& kind,
                   std::optional<std::string>& value, const std::string& help);
  Parser& repeated(const std::string& name, const std::string& kind,
                   std::vector<std::string>& values, const std::string& help);
  Parser& flag(const std::string& name, bool& value, const std::string& help);

  /// A verb within this one.
  Parser verb(const std::string& name, const std::string& help);

  /// What to do if this is the verb that was typed. It also adds --json.
  void does(Action action);

  /// Somewhere for the flags' values, which lasts as long as the program.
  template <class Values>
  Values& make() {
    static Values values;
    return values;
  }

 private:
  CLI::App& app_;
  Action& chosen_;
  Context& context_;
};

struct Verb {
  const char* name;
  const char* help;
  void (*define)(Parser);
  bool takes_argv = false;
};

/// Runs the verb that the arguments name, and gives the exit status.
int dispatch(std::span<const Verb> verbs, std::vector<std::string> arguments);

void print(std::string_view text);

/// One "hutch:" line on standard error.
void say(std::string_view text);

/// Rows in columns, with each cell made safe for a terminal.
std::string table(const std::vector<std::vector<std::string>>& rows);

/// `what` names the number for the error message, as in "a job's number".
Result<std::uint64_t> parse_count(const std::string& text, std::string_view what,
                                  std::uint64_t most = UINT64_MAX);

}  // namespace hutch::args
