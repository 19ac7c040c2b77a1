#include <unistd.h>

#include "front/cli/options.hpp"
#include "front/mcp/stdio.hpp"

namespace hutch::cli {

void define_mcp(Parser parser) {
  auto& options = parser.make<SandboxOptions>();
  options.add_to(parser);
  parser.does([&](Context& context) -> Result<int> {
    const Command defaults = TRY(options.command(context, ""));
    Session session = TRY(options.open(context.host, true));
    // If the host cannot sandbox, the operator hears of it now, not the model later.
    TRY(session.stat_file("."));
    TRY(mcp::serve_lines(STDIN_FILENO, STDOUT_FILENO, session, defaults));
    return 0;
  });
}

}  // namespace hutch::cli
