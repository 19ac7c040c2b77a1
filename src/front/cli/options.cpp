#include "front/cli/options.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "policy/units.hpp"

namespace hutch::cli {
namespace {

Result<> check_uploads(const std::vector<std::string>& paths) {
  std::set<std::string> names;
  for (const std::string& path : paths) {
    TRY(sys::check(access(path.c_str(), R_OK), "upload", path));
    if (!names.insert(own_name_of(path)).second) {
      return sys::fail(ErrorCode::InvalidArgument,
                       "two uploads are called " + sys::quoted(own_name_of(path)));
    }
  }
  return {};
}

}  // namespace

std::string own_name_of(const std::string& path) {
  std::error_code ignored;
  return sys::name_of(sys::normalise(std::filesystem::absolute(path, ignored).string()));
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

void SandboxOptions::add_shell_to(Parser& parser) {
  parser.optional("--shell", "NAME", shell,
                  "Lines that name the same shell share a directory, variables and functions");
}

void SandboxOptions::add_user_to(Parser& parser) {
  parser.optional("--user", "NAME", user,
                  "On an image, who runs it; the image's user unless given");
}

void SandboxOptions::add_to(Parser& parser) {
  parser.optional("-s,--session", "ID", session, "A kept session, created on first use")
      .optional("-w,--workspace", "DIR", workspace, "Your own directory as /workspace")
      .repeated("-u,--upload", "PATH", uploads,
                "A file or folder, read-only at /workspace/uploads/NAME; repeatable")
      .repeated("-e,--env", "NAME=VALUE", variables, "A variable for the command; repeatable")
      .optional("--cwd", "DIR", cwd, "Where to start, inside the sandbox");
  PolicyOptions::add_to(parser);
}

Result<Session> SandboxOptions::open(const Host& host, bool lasts) const {
  if (!session) return open_temporary(host, TRY(policy()), lasts);
  if (workspace == "") return sys::fail(ErrorCode::InvalidArgument, "--workspace is empty");
  TRY(check_uploads(uploads));
  Session kept = TRY(open_kept(host, *session));
  TRY(upload_files(kept, uploads));
  return kept;
}

Result<Session> SandboxOptions::open_temporary(const Host& host, const Policy& policy,
                                               bool lasts) const {
  if (workspace == "") return sys::fail(ErrorCode::InvalidArgument, "--workspace is empty");
  Session made =
      TRY((lasts ? Session::temporary : Session::single_use)(host, policy, workspace.value_or("")));
  TRY(upload_files(made, uploads));
  return made;
}

Result<Session> SandboxOptions::open_kept(const Host& host, const std::string& id) const {
  const auto open_with = [&](const Policy& wanted) {
    return workspace ? Session::in_directory(host, id, *workspace, wanted)
                     : Session::open_or_create(host, id, wanted);
  };
  Result<Session> existing = Session::open(host, id);
  if (!existing && existing.error().code != ErrorCode::SessionNotFound) return existing;
  if (!existing) return open_with(TRY(policy()));
  const Policy stored = TRY(existing->policy());
  Policy wanted = TRY(policy(stored));
  // For a session that exists, --timeout is the command's own.
  if (timeout) wanted.limits.timeout = stored.limits.timeout;
  return wanted == stored && !workspace ? existing : open_with(wanted);
}

Result<Command> SandboxOptions::command(const Context& context,
                                        const std::optional<std::string>& line) const {
  if (line.has_value() == context.argv.has_value() || (context.argv && context.argv->empty())) {
    return sys::fail(ErrorCode::InvalidArgument,
                     line ? "there is both a command line and --" : "no command was given",
                     "Give one quoted 'COMMAND LINE', or -- PROGRAM [ARG...].");
  }
  Command command{.line = line.value_or(""),
                  .argv = context.argv.value_or(std::vector<std::string>()),
                  .cwd = cwd,
                  .shell = shell,
                  .user = user};
  if (timeout) command.timeout = TRY(policy::parse_duration(*timeout));
  for (const std::string& variable : variables) {
    const std::size_t equals = variable.find('=');
    if (equals == std::string::npos) {
      return sys::fail(ErrorCode::InvalidArgument,
                       "--env " + sys::quoted(variable) + " has no value", "Write NAME=VALUE.");
    }
    command.environment[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  return command;
}

Result<> upload_files(Session& session, const std::vector<std::string>& paths) {
  TRY(check_uploads(paths));
  for (const std::string& path : paths) {
    if (is_folder(path)) {
      TRY(session.upload_folder(own_name_of(path), std::filesystem::path(path)));
      continue;
    }
    const sys::Fd file = TRY(sys::Fd::open(path, O_RDONLY));
    TRY(session.upload(sys::name_of(path), source_of(file.get()),
                       (TRY(file.status()).st_mode & S_IXUSR) != 0));
  }
  return {};
}

Result<> save_to(const std::string& path, const std::function<Result<>(int fd)>& write) {
  if (path == "-") return write(STDOUT_FILENO);
  struct stat status {};
  const bool exists = lstat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    const sys::Fd other = TRY(sys::Fd::open(path, O_WRONLY | O_TRUNC));
    return write(other.get());
  }
  const std::string draft = sys::parent_of(path) + "/.hutch-draft-" + TRY(sys::random_name());
  const Result<sys::Fd> file =
      sys::Fd::open(draft, O_WRONLY | O_CREAT | O_EXCL, exists ? status.st_mode & 0777 : 0666);
  if (!file) return sys::fail_errno("write", path, file.error().system_error);
  Result<> saved = write(file->get()).and_then([&] {
    return sys::check(rename(draft.c_str(), path.c_str()), "write", path);
  });
  if (!saved) unlink(draft.c_str());
  return saved;
}

Result<sys::Fd> open_input(const std::string& path) {
  if (path == "-")
    return sys::Fd::adopt(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "read standard input");
  return sys::Fd::open(path, O_RDONLY);
}

}  // namespace hutch::cli
