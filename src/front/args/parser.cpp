#include "front/args/parser.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include <CLI/CLI.hpp>

#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "policy/document.hpp"

namespace hutch::args {
namespace {

std::string overview(std::span<const Verb> verbs) {
  std::vector<std::vector<std::string>> rows;
  for (const Verb& verb : verbs) rows.push_back({"", verb.name, verb.help});
  return "hutch runs the commands that AI agents write, each session in a sandbox of its own.\n\n"
         "Usage: hutch VERB [OPTIONS]\n\n" +
         table(rows) + "\n`hutch VERB --help` says more.\n";
}

Result<int> run_verb(std::span<const Verb> verbs, std::vector<std::string> arguments,
                     Context& context) {
  if (arguments.empty())
    return sys::fail(ErrorCode::InvalidArgument, "no verb was given", "`hutch --help` lists them.");
  const std::string name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") return print(overview(verbs)), 0;
  if (name == "--version") return print("hutch " HUTCH_VERSION "\n"), 0;
  const auto verb =
      std::ranges::find_if(verbs, [&](const Verb& known) { return known.name == name; });
  if (verb == verbs.end()) {
    std::vector<std::string_view> names;
    for (const Verb& known : verbs) names.emplace_back(known.name);
    return sys::fail(ErrorCode::InvalidArgument, "there is no verb " + sys::quoted(name),
                     policy::suggest(name, names));
  }
  const auto dashes = std::ranges::find(arguments, "--");
  if (verb->takes_argv && dashes != arguments.end()) {
    context.argv.emplace(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }

  // Only this verb's flags are set up, since a start is timed in microseconds.
  CLI::App app(verb->help, "hutch " + name);
  Action chosen;
  verb->define(Parser(app, chosen, context));
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::CallForHelp&) {
    return print(app.help()), 0;
  } catch (const CLI::ParseError& error) {
    context.json = sys::contains(arguments, "--json");
    return sys::fail(ErrorCode::InvalidArgument, error.what(), "See `hutch " + name + " --help`.");
  }
  context.host = TRY(Host::from_environment());
  return chosen(context);
}

}  // namespace

int dispatch(std::span<const Verb> verbs, std::vector<std::string> arguments) {
  // Otherwise a closed standard stream would be taken by the first file that is opened.
  for (int fd = 0; fd < 3; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);  // NOLINT(android-cloexec-open)
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  Context context;
  const Result<int> status = run_verb(verbs, std::move(arguments), context);
  if (status) return *status;
  if (context.json) {
    print(json::dump(json::view(status.error())) + "\n");
  } else {
    say(status.error().message);
    if (!status.error().hint.empty()) say(status.error().hint);
  }
  return kOwnFailure;
}

Result<int> Context::report(const json::Json& value, const std::string& text) const {
  const Result<> written =
      sys::write_all(STDOUT_FILENO, json ? json::dump(value) + "\n" : text, "standard output");
  if (!written && written.error().system_error != EPIPE) TRY(written);
  return 0;
}

Parser& Parser::required(const std::string& name, std::string& value, const std::string& help) {
  app_.add_option(name, value, help)->required()->type_name("");
  return *this;
}

Parser& Parser::required(const std::string& name, std::vector<std::string>& values,
                         const std::string& help) {
  app_.add_option(
          name, [&values](const CLI::results_t& given) { return values = given, true; }, help)
      ->required()
      ->type_name("")
      ->expected(1, -1)
      ->allow_extra_args()
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  return *this;
}

Parser& Parser::optional(const std::string& name, const std::string& kind, std::string& value,
                         const std::string& help) {
  app_.add_option(name, value, help)->type_name(kind);
  return *this;
}

Parser& Parser::optional(const std::string& name, const std::string& kind,
                         std::optional<std::string>& value, const std::string& help) {
  app_.add_option(
          name, [&value](const CLI::results_t& given) { return value = given.back(), true; }, help)
      ->type_name(kind);
  return *this;
}

Parser& Parser::repeated(const std::string& name, const std::string& kind,
                         std::vector<std::string>& values, const std::string& help) {
  app_.add_option(
          name, [&values](const CLI::results_t& given) { return values = given, true; }, help)
      ->type_name(kind)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  return *this;
}

Parser& Parser::flag(const std::string& name, bool& value, const std::string& help) {
  app_.add_flag(name, value, help);
  return *this;
}

Parser Parser::verb(const std::string& name, const std::string& help) {
  app_.require_subcommand(1);
  return {*app_.add_subcommand(name, help), chosen_, context_};
}

void Parser::does(Action action) {
  flag("--json", context_.json, "Print one JSON object");
  app_.final_callback([&chosen = chosen_, action = std::move(action)] { chosen = action; });
}

void print(std::string_view text) { (void)sys::write_all(STDOUT_FILENO, text, {}); }

void say(std::string_view text) {
  (void)sys::write_all(STDERR_FILENO, "hutch: " + sys::printable(text) + "\n", {});
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t at = 0; at < row.size(); ++at)
      widths[at] = std::max(widths[at], sys::printable(row[at]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      std::string cell = sys::printable(row[at]);
      if (at + 1 < row.size()) cell.resize(widths[at] + 2, ' ');
      text += cell;
    }
    text += '\n';
  }
  return text;
}

Result<std::uint64_t> parse_count(const std::string& text, std::string_view what,
                                  std::uint64_t most) {
  const std::optional<std::uint64_t> count = sys::to_integer(text);
  if (count && *count <= most) return *count;
  return sys::fail(ErrorCode::InvalidArgument, sys::quoted(text) + " is not " + std::string(what));
}

}  // namespace hutch::args
