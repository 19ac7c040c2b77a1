#pragma once

#include "base/sys/fd.hpp"
#include "front/args/policy_options.hpp"
#include "front/cli/verb.hpp"

namespace hutch::cli {

/// The flags that choose a sandbox and what a command in it starts with.
struct SandboxOptions : PolicyOptions {
  std::optional<std::string> session, workspace;
  std::vector<std::string> uploads, variables;
  std::string cwd, shell, user;

  void add_to(Parser& parser);
  void add_shell_to(Parser& parser);
  void add_user_to(Parser& parser);

  /// With the uploads in it. `lasts` says that a temporary one is for more than one command.
  [[nodiscard]] Result<Session> open(const Host& host, bool lasts) const;
  [[nodiscard]] Result<Session> open_temporary(const Host& host, const Policy& policy,
                                               bool lasts) const;

  /// The command that `line` or `context.argv` gives.
  [[nodiscard]] Result<Command> command(const Context& context,
                                        const std::optional<std::string>& line) const;

 private:
  [[nodiscard]] Result<Session> open_kept(const Host& host, const std::string& id) const;
};

/// The name that a file or folder goes by, even if its path ends in "/" or ".".
std::string own_name_of(const std::string& path);

bool is_folder(const std::string& path);

/// Each path is a file or a folder. If one cannot be read, or two have the same name, none is
/// uploaded.
Result<> upload_files(Session& session, const std::vector<std::string>& paths);

/// Writes a host file through `write`. It replaces the old one only when it is whole. "-" is
/// standard output.
Result<> save_to(const std::string& path, const std::function<Result<>(int fd)>& write);

/// "-" is standard input.
Result<sys::Fd> open_input(const std::string& path);

}  // namespace hutch::cli
