#include "hutch/forward.hpp"

#include <unistd.h>

#include "front/cli/options.hpp"
#include "front/cli/session.hpp"

namespace hutch::cli {

void define_forward(Parser session) {
  struct ForwardOptions {
    std::string port, local = "0";
  };
  auto& options = session.make<ForwardOptions>();
  SessionVerb forward(
      session.verb("forward", "Open a server in the sandbox on a port of the host's loopback"));
  forward->required("PORT", options.port, "The server's port, inside")
      .optional("--local", "PORT", options.local, "The host's port; any free one unless given");
  forward.does([&](Session& opened, Context& context) -> Result<int> {
    const Forward open =
        TRY(Forward::open(opened, TRY(parse_count(options.port, "a port", UINT16_MAX)),
                          TRY(parse_count(options.local, "a port", UINT16_MAX))));
    TRY(context.report({{"port", open.port()}}, "127.0.0.1:" + std::to_string(open.port()) + "\n"));
    while (true) pause();
  });
}

}  // namespace hutch::cli
