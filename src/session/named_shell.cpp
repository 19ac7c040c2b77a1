#include "session/named_shell.hpp"

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "embedded/shell.hpp"
#include "policy/shell/programs.hpp"
#include "session/own_files.hpp"

namespace hutch::session {
namespace {

/// The code that restores each part of a shell, by its key. Bash runs them in this order.
using ShellRecords = std::map<std::string, std::string>;

constexpr const char* kBash = "/bin/bash";
constexpr std::string_view kShellFormat = "hutch-shell-1";
constexpr std::string_view kVariableKey = "variable ";
constexpr std::size_t kMaxShellState = 4 << 20;

/// What share/shell.bash describes after the variables, in its order.
constexpr std::array kShellParts{"functions", "aliases", "options", "umask", "directory", "stack"};
constexpr std::size_t kFieldsInADescription = 1 + kShellParts.size();

/// Bash sets these itself.
bool is_bashs_own(std::string_view name) {
  static const std::vector<std::string_view> own = sys::split(
      "_ BASH BASHOPTS BASHPID BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND "
      "BASH_EXECUTION_STRING BASH_LINENO BASH_LOADABLES_PATH BASH_MONOSECONDS BASH_REMATCH "
      "BASH_SOURCE BASH_SUBSHELL BASH_TRAPSIG BASH_VERSINFO BASH_VERSION BASH_XTRACEFD "
      "COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS FUNCNAME GROUPS HISTCMD LINENO OPTIND "
      "PIPESTATUS PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM",
      " ");
  return name.starts_with("__hutch_") || sys::contains(own, name);
}

/// Each piece that a null ends.
std::vector<std::string_view> fields_of(std::string_view text) {
  std::vector<std::string_view> fields;
  for (std::size_t end = 0; (end = text.find('\0')) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    fields.push_back(text.substr(0, end));
  }
  return fields;
}

/// The size of the first entry in the output of `declare -p`. A quoted value can span lines.
std::size_t declaration_size(std::string_view text) {
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') {
      ++at;
    } else if (quote == 0 && letter == '\n') {
      return at + 1;
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    }
  }
  return text.size();
}

std::string unset_code(std::string_view name) { return "builtin unset -v " + std::string(name); }

ShellRecords records_in_description(std::span<const std::string_view> fields) {
  ShellRecords records;
  for (std::string_view rest = fields[0]; !rest.empty();) {
    const std::string_view entry = rest.substr(0, declaration_size(rest));
    rest.remove_prefix(entry.size());
    // "declare -x NAME=VALUE"
    const auto words = sys::split(entry.substr(0, entry.find('=')), " \n");
    if (words.size() != 3 || is_bashs_own(words[2])) continue;
    records[std::string(kVariableKey).append(words[2])] =
        (unset_code(words[2]) + "\n").append(entry);
  }
  for (std::size_t index = 0; index < kShellParts.size(); ++index)
    records[kShellParts[index]] = fields[1 + index];
  // A function may have been defined while extglob was on, and can be read only then.
  records["functions"] = "shopt -s extglob\n" + records["functions"] + "builtin shopt -u extglob\n";
  // Aliases must not act on the records that follow.
  records["options"] += "builtin shopt -u expand_aliases\n";
  return records;
}

/// A file that is missing or damaged means a new shell.
ShellRecords stored_records(const isolation::Files& files, const std::string& path) {
  const std::string text = read_own_file(files, path, kMaxShellState).value_or("");
  const std::vector<std::string_view> fields = fields_of(text);
  ShellRecords records;
  for (std::size_t at = 1; at + 1 < fields.size() && fields[0] == kShellFormat; at += 2)
    records.emplace(fields[at], fields[at + 1]);
  return records;
}

ShellRecords difference(const ShellRecords& before, const ShellRecords& after) {
  ShellRecords changed;
  std::ranges::set_difference(after, before, std::inserter(changed, changed.end()));
  for (const auto& [key, code] : before) {
    if (!after.contains(key)) changed[key] = unset_code(key.substr(kVariableKey.size()));
  }
  return changed;
}

}  // namespace

Result<NamedShell> NamedShell::for_line(const std::string& name, const Command& command,
                                        const Policy& policy, bool saves) {
  TRY(check_name("shell name", name));
  NamedShell shell;
  shell.name_ = name;
  // Commands clear out /tmp more often than /dev/shm, which the strict profile lacks.
  const std::string drafts = policy.profile == Profile::Strict ? "/tmp" : "/dev/shm";
  if (saves) shell.draft_path_ = drafts + "/.hutch-shell-" + TRY(sys::random_name());
  for (const auto& [variable, value] : command.environment)
    shell.overridden_.append(kVariableKey).append(variable) += '\n';
  if (!command.cwd.empty()) shell.overridden_ += "directory\n";
  return shell;
}

Result<Command> NamedShell::wrap(Command command, const isolation::Files& files) const {
  if (const Result<FileInfo> bash = files.stat(kBash); !bash) {
    if (bash.error().system_error != ENOENT) return sys::Failure(bash.error());
    return sys::fail(ErrorCode::InvalidArgument, "a named shell needs /bin/bash",
                     "Install bash, or set shell_state = \"fresh\" and name no shell.");
  }
  // The line is not among bash's arguments, where `pkill -f` would find its own pattern. The kernel
  // takes 128 KiB in one variable.
  constexpr std::size_t kPiece = 120 << 10;
  constexpr std::size_t kTwoDigits = 10;
  const std::string line = shell::line_of(command.line, command.argv);
  Environment& variables = command.environment;
  for (std::size_t at = 0; at < line.size(); at += kPiece)
    variables["__hutch_piece_" + std::to_string(kTwoDigits + at / kPiece)] =
        line.substr(at, kPiece);
  variables["__hutch_begin"] = embedded::kShell[0].second;
  variables["__hutch_state"] = state_path(files);
  variables["__hutch_draft"] = draft_path_;
  variables["__hutch_skip"] = overridden_;
  command.line.clear();
  command.argv = {
      kBash, "-c",
      R"(eval "$__hutch_begin"; builtin eval -- "$__hutch_line"; { __hutch_end $?; } 2>/dev/null)",
      "bash"};
  return command;
}

bool NamedShell::defines(const std::string& name, const isolation::Files& files) const {
  ShellRecords records = stored_records(files, state_path(files));
  return records["functions"].find("\n" + name + " () ") != std::string::npos ||
         records["aliases"].find("alias " + name + "=") != std::string::npos;
}

Result<> NamedShell::save(Store& store, const isolation::Files& files) const {
  if (draft_path_.empty()) return {};
  const Result<std::string> draft = read_own_file(files, draft_path_, 2 * kMaxShellState);
  (void)files.remove(draft_path_);
  const std::string text = TRY(draft);
  std::vector<std::string_view> fields = fields_of(text);
  // The line was killed, or replaced its shell with `exec`.
  if (fields.size() == kFieldsInADescription && text.ends_with('\0')) return {};
  if (fields.size() != 2 * kFieldsInADescription)
    return sys::fail_errno("write", sys::parent_of(draft_path_), ENOSPC);
  // The line ended inside a function, where its variables could not be described.
  if (fields[kFieldsInADescription].empty()) fields[kFieldsInADescription] = fields[0];
  ShellRecords changed =
      difference(records_in_description(std::span(fields).first(kFieldsInADescription)),
                 records_in_description(std::span(fields).last(kFieldsInADescription)));
  if (changed.empty()) return {};

  const sys::Fd turn = TRY(store.take_turn("shells.lock"));
  changed.merge(stored_records(files, state_path(files)));
  std::string state = std::string(kShellFormat) + '\0';
  for (const auto& [key, code] : changed) ((state += key) += '\0').append(code) += '\0';
  if (state.size() > kMaxShellState)
    return sys::fail(ErrorCode::TooLarge, "its variables and functions take more than 4MiB");
  return write_own_file(store, files, state_path(files), state);
}

}  // namespace hutch::session
