#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "front/args/policy_options.hpp"
#include "front/e2b/front.hpp"
#include "front/preview/front.hpp"
#include "front/rest/server.hpp"
#include "policy/units.hpp"

namespace hutch::rest {
namespace {

using namespace args;

struct ServeOptions : PolicyOptions {
  Settings settings;
  std::vector<FrontMaker> fronts;
  std::optional<std::string> sessions, commands, session_commands, total_memory, idle_stop,
      idle_expire, drain, pool;
};

Result<int> run_server(ServeOptions& options, const Context& context) {
  Settings& settings = options.settings;
  settings.host = context.host;
  settings.ceiling = TRY(options.policy());
  settings.token = sys::trim(sys::own_variable("HUTCH_TOKEN"));
  unsetenv("HUTCH_TOKEN");
  if (options.sessions)
    settings.caps.sessions = TRY(parse_count(*options.sessions, "a number of sessions"));
  if (options.commands)
    settings.caps.commands = TRY(parse_count(*options.commands, "a number of commands"));
  if (options.session_commands)
    settings.caps.session_commands =
        TRY(parse_count(*options.session_commands, "a number of commands"));
  if (options.pool) settings.caps.pool = TRY(parse_count(*options.pool, "a number of sandboxes"));
  if (options.total_memory)
    settings.host.total_memory = TRY(policy::parse_size(*options.total_memory));
  if (options.idle_stop) settings.idle_stop = TRY(policy::parse_duration(*options.idle_stop));
  if (options.idle_expire) settings.idle_expire = TRY(policy::parse_duration(*options.idle_expire));
  if (options.drain) settings.drain = TRY(policy::parse_duration(*options.drain));
  if (settings.host.total_memory && *settings.host.total_memory < settings.ceiling.limits.memory) {
    settings.ceiling.limits.memory = *settings.host.total_memory;
  }
  TRY(serve(std::move(settings), options.fronts));
  return 0;
}

void define_serve(Parser parser) {
  auto& options = parser.make<ServeOptions>();
  Settings& settings = options.settings;
  parser
      .optional("--listen", "HOST:PORT|SOCKET", settings.listen,
                "HUTCH_HOME/serve.sock unless given. TCP needs HUTCH_TOKEN")
      .optional("--tls-cert", "FILE", settings.certificate_file, "A certificate chain in PEM")
      .optional("--tls-key", "FILE", settings.key_file, "Its key")
      .repeated("--allow-host", "NAME", settings.hosts,
                "A name that clients call it by; repeatable")
      .repeated("--allow-origin", "URL", settings.origins, "An Origin to accept; repeatable")
      .optional("--max-sessions", "10000", options.sessions, "Sessions on disk")
      .optional("--max-commands", "256", options.commands, "Commands at once")
      .optional("--max-session-commands", "32", options.session_commands,
                "Commands at once in one session")
      .optional("--max-memory", "SIZE", options.total_memory, "For all running sandboxes together")
      .optional("--pool", "N", options.pool, "Keep this many sandboxes ready for new sessions")
      .optional("--idle-stop", "15m", options.idle_stop,
                "Stop a sandbox after this long with no request")
      .optional("--idle-expire", "DURATION", options.idle_expire,
                "Delete a session after this long unused")
      .optional("--drain", "30s", options.drain, "How long SIGTERM waits for commands");
  options.fronts = {preview::define(parser), e2b::define(parser)};
  options.add_to(parser);
  parser.does([&](Context& context) { return run_server(options, context); });
}

}  // namespace
}  // namespace hutch::rest

int main(int argc, char** argv) {
  using namespace hutch::args;
  constexpr std::array kVerbs{Verb{"serve",
                                   "Serve sessions over HTTP. The policy is a ceiling for clients.",
                                   hutch::rest::define_serve}};
  return dispatch(kVerbs, std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
}
