#include <termios.h>
#include <unistd.h>

#include "base/sys/child.hpp"
#include "front/cli/foreground.hpp"
#include "front/cli/options.hpp"

namespace hutch::cli {
namespace {

/// While this lasts, each key goes straight to the sandbox's own terminal, as with ssh.
class RawMode {
 public:
  RawMode() : changed_(tcgetattr(STDIN_FILENO, &before_) == 0) {
    termios raw = before_;
    cfmakeraw(&raw);
    if (changed_) tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode() {
    if (changed_) tcsetattr(STDIN_FILENO, TCSADRAIN, &before_);
  }

 private:
  termios before_{};
  bool changed_;
};

Result<int> open_shell(const SandboxOptions& options, const Context& context) {
  if (context.json) return sys::fail(ErrorCode::InvalidArgument, "a shell has no --json");
  // $0 is the policy's shell.
  Command command = TRY(options.command(context, R"(PS1='hutch:$PWD\$ ' exec "$0" -i)"));
  if (const std::string kind = sys::own_variable("TERM"); !kind.empty())
    command.environment.emplace("TERM", kind);
  command.terminal = own_terminal_size();
  command.input_fd = STDIN_FILENO;
  command.output_fd = STDOUT_FILENO;
  Session session = TRY(options.open(context.host, false));
  const RunResult result = TRY([&] {
    const RawMode raw;
    return run_in_foreground(session, std::move(command));
  }());
  say_what_happened(result);
  return result.exit_code;
}

}  // namespace

void define_shell(Parser parser) {
  auto& options = parser.make<SandboxOptions>();
  options.add_to(parser);
  options.add_shell_to(parser);
  options.add_user_to(parser);
  parser.does([&](Context& context) { return open_shell(options, context); });
}

}  // namespace hutch::cli
