#include "host/learn.hpp"

#include <unistd.h>

#include "front/cli/options.hpp"

namespace hutch::cli {
namespace {

struct LearnOptions : SandboxOptions {
  std::optional<std::string> line;
};

Result<int> learn_policy(const LearnOptions& options, const Context& context) {
  if (options.session) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "a kept session's policy is fixed, so nothing can be learnt in it",
                     "Use --workspace or --upload.");
  }
  Command command = TRY(options.command(context, options.line));
  // Standard output is for the policy.
  command.input_fd = STDIN_FILENO;
  command.output_fd = command.error_fd = STDERR_FILENO;
  const Policy base = TRY(options.policy());
  Session session =
      TRY(options.open_temporary(context.host, host::policy_for_learning(base), true));
  const auto [result, toml] = TRY(host::learn(session, base, command));
  TRY(context.report({{"policy", toml}, {"result", json::view(result)}}, toml));
  return result.exit_code;
}

}  // namespace

void define_learn(Parser parser) {
  auto& options = parser.make<LearnOptions>();
  parser.optional("COMMAND", "", options.line, "The job: a line for the shell");
  options.add_to(parser);
  parser.does([&](Context& context) { return learn_policy(options, context); });
}

}  // namespace hutch::cli
