#include "enter/sudo.hpp"

#include <getopt.h>
#include <unistd.h>

#include <array>

#include "base/sys/text.hpp"
#include "enter/become.hpp"

namespace hutch::enter {
namespace {

struct Request {
  std::string user;
  std::string group;
  std::string directory;
  bool wants_shell = false;
  bool logs_in = false;
  bool only_asks = false;  ///< For options such as -v, which need no command.
  std::vector<std::string> command;
};

std::optional<Request> parse(std::vector<std::string> arguments) {
  static constexpr auto kOptions = std::to_array<option>({
      {"user", required_argument, nullptr, 'u'},
      {"group", required_argument, nullptr, 'g'},
      {"chdir", required_argument, nullptr, 'D'},
      {"prompt", required_argument, nullptr, 'p'},
      {"login", no_argument, nullptr, 'i'},
      {"shell", no_argument, nullptr, 's'},
      {"preserve-env", optional_argument, nullptr, 'E'},
      {"set-home", no_argument, nullptr, 'H'},
      {"non-interactive", no_argument, nullptr, 'n'},
      {"stdin", no_argument, nullptr, 'S'},
      {"validate", no_argument, nullptr, 'v'},
      {"version", no_argument, nullptr, 'V'},
      {},
  });
  arguments.insert(arguments.begin(), "sudo");
  const std::vector<char*> argv = sys::c_strings(arguments);
  Request request;
  for (int letter = 0;
       (letter = getopt_long(static_cast<int>(arguments.size()), argv.data(),
                             "+u:g:D:p:isAEHnSkKlvV", kOptions.data(), nullptr)) != -1;) {
    if (letter == '?') return std::nullopt;
    const std::string value = optarg == nullptr ? "" : optarg + (*optarg == '#' ? 1 : 0);
    if (letter == 'u') request.user = value;
    if (letter == 'g') request.group = value;
    if (letter == 'D') request.directory = value;
    request.logs_in |= letter == 'i';
    request.wants_shell |= letter == 'i' || letter == 's';
    request.only_asks |= sys::contains(std::string_view("kKlvV"), letter);
    // With -l, a command is only asked about.
    if (letter == 'l') return request;
  }
  request.command.assign(arguments.begin() + optind, arguments.end());
  return request;
}

std::vector<std::string> in_a_shell(const Request& request) {
  std::vector<std::string> argv{access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh"};
  if (request.logs_in) argv.emplace_back("-l");
  std::string line;
  for (const std::string& word : request.command) line += sys::shell_word(word) + " ";
  if (!line.empty()) argv.insert(argv.end(), {"-c", line});
  return argv;
}

/// Only a sandbox on an image has a root.
bool has_root() {
  const std::string map = sys::read_file("/proc/self/uid_map").value_or("0");
  return sys::trim(map).starts_with('0');
}

Result<> switch_user(const Request& request) {
  sys::Account account = TRY(find_account(request.user + ":" + request.group));
  if (account.owner.uid == 0 && !has_root()) account = TRY(find_account(std::to_string(geteuid())));
  if (geteuid() == 0) {
    TRY(become(account));
  } else if (account.owner.uid != geteuid()) {
    return sys::fail(ErrorCode::PermissionDenied,
                     "a command cannot become root in this sandbox. Start it as root instead, with "
                     "--user root or user=\"root\"");
  }
  setenv("HOME", account.home.c_str(), 1);
  for (const char* name : {"USER", "LOGNAME"}) setenv(name, account.name.c_str(), 1);
  if (request.logs_in) std::ignore = chdir(account.home.c_str());
  if (request.directory.empty()) return {};
  return sys::check(chdir(request.directory.c_str()), "enter", request.directory);
}

}  // namespace

int sudo(std::vector<std::string> arguments) {
  std::optional<Request> request = parse(std::move(arguments));
  if (!request) return complain("sudo", "this is hutch's stand-in, which lacks that option", 1);
  if (const Result<> switched = switch_user(*request); !switched)
    return complain("sudo", switched.error().message, 1);
  std::vector<std::string>& command = request->command;
  while (!command.empty() && command[0].find('=') < command[0].find('/')) {
    const std::size_t equals = command[0].find('=');
    setenv(command[0].substr(0, equals).c_str(), command[0].substr(equals + 1).c_str(), 1);
    command.erase(command.begin());
  }
  if (request->wants_shell) command = in_a_shell(*request);
  if (command.empty()) return request->only_asks ? 0 : complain("sudo", "no command was given", 1);
  return run("sudo", command[0], command);
}

}  // namespace hutch::enter
