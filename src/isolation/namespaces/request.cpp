#include "isolation/namespaces/request.hpp"

#include <fcntl.h>

#include "base/sys/landlock.hpp"
#include "base/sys/text.hpp"
#include "base/wire/plan.hpp"
#include "isolation/paths.hpp"
#include "policy/validate.hpp"

namespace hutch::isolation::namespaces {
namespace {

/// The kernel takes 128 KiB in one argument.
constexpr std::size_t kLongestArgument = 120 << 10;

constexpr std::array kAlwaysExecutable{"/bin/sh",
                                       "/bin/bash",
                                       "/lib64/ld-linux-x86-64.so.2",
                                       "/lib/ld-linux-aarch64.so.1",
                                       "/lib/ld-musl-x86_64.so.1",
                                       "/lib/ld-musl-aarch64.so.1"};

bool is_program(const Files& files, const std::string& path) {
  const auto status =
      files.open_own(path, O_PATH).and_then([](const sys::Fd& fd) { return fd.status(); });
  return status && S_ISREG(status->st_mode) && (status->st_mode & S_IXOTH) != 0;
}

/// A long line goes in pieces, which the shell puts together again.
std::vector<std::string> shell_arguments(const std::string& shell, const std::string& line) {
  if (line.size() <= kLongestArgument) return {shell, "-c", "--", line};
  std::vector<std::string> arguments{shell, "-c", "eval \"set --; ", shell};
  for (std::size_t at = 0; at < line.size(); at += kLongestArgument) {
    arguments.push_back(line.substr(at, kLongestArgument));
    arguments[2] += "${" + std::to_string(arguments.size() - 4) + "}";
  }
  arguments[2] += '"';
  return arguments;
}

/// Where `name` is, if that can be told from read-only system directories alone.
std::optional<std::string> find_system_program(const Files& files, const std::string& name,
                                               std::string_view search) {
  const bool bare = name.find('/') == std::string::npos;
  for (const std::string_view dir :
       bare ? sys::split(search, ":") : std::vector<std::string_view>{""}) {
    std::string path = bare ? std::string(dir) + "/" + name : name;
    if (!policy::in_system_dir(path) || path != sys::normalise(path)) break;
    if (is_program(files, path)) return path;
  }
  return std::nullopt;
}

Result<std::vector<std::string>> executables_for(const Rules& rules,
                                                 const std::set<std::string>& commands) {
  if (sys::Ruleset::version() < 2) {
    return sys::fail(ErrorCode::HostNotReady, "commands.allow needs Landlock, from Linux 5.19 on",
                     "Add landlock to the kernel's lsm= parameter, or remove commands.allow.");
  }
  std::vector<std::string> paths(kAlwaysExecutable.begin(), kAlwaysExecutable.end());
  for (const std::set<std::string>* names : {&commands, &rules.expanded.helpers}) {
    for (const std::string& name : *names) {
      if (name.find('/') != std::string::npos) {
        paths.push_back(sys::normalise(name, kWorkspace));
        continue;
      }
      for (const std::string_view dir : sys::split(rules.environment.at("PATH"), ":")) {
        paths.push_back(std::string(dir) + "/" + name);
      }
    }
  }
  return paths;
}

Result<> check_directory(const wire::Start& start, const Files& files) {
  const Result<sys::Fd> place = files.open_own(start.cwd, O_PATH | O_DIRECTORY);
  if (!place && sys::contains(std::array{ENOENT, ENOTDIR}, place.error().system_error)) {
    TRY(files.check_mounted());
    return sys::fail(
        ErrorCode::InvalidArgument,
        sys::fail_errno("start in the directory", start.cwd, place.error().system_error)
            .value()
            .message,
        "Give a directory that exists, such as with --cwd /.");
  }
  return {};
}

/// Commands can rewrite all of an image, so init runs only hutch-enter, and does so from "/".
void go_through_enter(wire::Start& start, const std::string& user, const ImageSettings& image) {
  const std::string chosen = user.empty() ? image.user : user;
  start.argv.insert(start.argv.begin(),
                    {"hutch-enter", image.has_users ? chosen : "", start.cwd, start.program});
  start.program = wire::kEnter;
  start.cwd = "/";
}

}  // namespace

Result<wire::Start> make_start(const Command& command, const Rules& rules, const Files& files,
                               bool has_directory) {
  const Policy& policy = rules.policy();
  std::string cwd = TRY(inside_path(command.cwd, rules.start_directory, rules.home()));
  wire::Start start{.program = "/bin/sh",
                    .cwd = std::move(cwd),
                    .file_size = policy.limits.file_size,
                    .terminal = command.terminal.has_value(),
                    .keep_leftovers = policy.leftovers == Leftovers::Keep};
  for (const auto& [name, value] : rules.environment) {
    if (!command.environment.contains(name)) start.environment.push_back(name + "=" + value);
  }
  for (const auto& [name, value] : command.environment)
    start.environment.push_back(name + "=" + value);
  if (policy.commands) start.executables = TRY(executables_for(rules, *policy.commands));

  const Environment& with_path =
      command.environment.contains("PATH") ? command.environment : rules.environment;
  if (command.argv.empty()) {
    if (policy.profile != Profile::Strict && is_program(files, "/bin/bash"))
      start.program = "/bin/bash";
    start.argv = shell_arguments(sys::name_of(start.program), command.line);
  } else if (rules.image) {
    start.program = command.argv[0];
    start.argv = command.argv;
  } else if (const auto program =
                 find_system_program(files, command.argv[0], with_path.at("PATH"))) {
    start.program = *program;
    start.argv = command.argv;
  } else {
    // Init never execs a file that commands could have written. With "#!/proc/self/exe" it would
    // give them a process whose program is the host's own hutch-init.
    start.argv = {"sh", "-c", R"(exec "$@")", "sh"};
    start.argv.insert(start.argv.end(), command.argv.begin(), command.argv.end());
  }
  if (rules.image && has_directory) TRY(check_directory(start, files));
  if (rules.image) go_through_enter(start, command.user, *rules.image);
  return start;
}

}  // namespace hutch::isolation::namespaces
