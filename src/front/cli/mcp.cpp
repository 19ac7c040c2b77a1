#include <unistd.h>

#include "front/cli/options.hpp"
#include "front/mcp/stdio.hpp"

namespace hutch::cli {

void define_mcp(Parser parser) {
  struct McpOptions : SandboxOptions {
    bool content_only = false;
  };
  auto& options = parser.make<McpOptions>();
  options.add_to(parser);
  options.add_shell_to(parser);
  parser.flag("--content-only", options.content_only,
              "Give no structured results, which make some clients hide images from the model");
  parser.does([&](Context& context) -> Result<int> {
    Command defaults = TRY(options.command(context, ""));
    defaults.default_environment = std::exchange(defaults.environment, {});
    defaults.default_cwd = std::exchange(defaults.cwd, {});
    Session session = TRY(options.open(context.host, true));
    // If the host cannot sandbox, the operator hears of it now, not the model later.
    TRY(session.stat_file("."));
    TRY(mcp::serve_lines(STDIN_FILENO, STDOUT_FILENO, session, defaults, options.content_only));
    return 0;
  });
}

}  // namespace hutch::cli
