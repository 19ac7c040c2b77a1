#include "audit/chain.hpp"
#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "front/args/policy_options.hpp"
#include "front/e2b/front.hpp"
#include "front/preview/front.hpp"
#include "front/rest/server.hpp"
#include "policy/environment.hpp"
#include "policy/tools.hpp"
#include "policy/units.hpp"
#include "policy/validate.hpp"
#include "service/registry/config.hpp"

namespace hutch::rest {
namespace {

using namespace args;

struct ServeOptions : PolicyOptions {
  Settings settings;
  std::vector<FrontMaker> fronts;
  registry::PolicyFiles policies;
  std::optional<std::string> sessions, commands, session_commands, total_memory, idle_stop,
      idle_expire, drain, pool, config, overcommit;
};

Result<double> read_overcommit(const std::string& text, const Host& host) {
  const double factor = TRY(policy::parse_number(text));
  if (factor < 1) return sys::fail(ErrorCode::InvalidArgument, "--overcommit must be 1 or more");
  if (!host.total_memory)
    return sys::fail(ErrorCode::InvalidArgument, "--overcommit needs --max-memory");
  return factor;
}

Result<std::shared_ptr<const registry::Directory>> read_directory(ServeOptions& options) {
  const Settings& settings = options.settings;
  const Policy ceiling =
      TRY(options.policy({}, std::bind_front(&registry::PolicyFiles::load, &options.policies)));
  std::vector<registry::Tenant> tenants;
  if (options.config)
    tenants = TRY(registry::read_tenants(*options.config, ceiling, options.policies));
  options.policies.end_first_reading();
  tenants.insert(tenants.begin(),
                 {.tokens = {{audit::sha256({settings.token})}}, .ceiling = ceiling});
  for (registry::Tenant& tenant : tenants) {
    if (settings.host.total_memory) policy::fit_memory(tenant.ceiling, *settings.host.total_memory);
    // Sessions are held to these at once, so a mistake must be found before that.
    TRY(policy::resolve_mounts(TRY(policy::expand(tenant.ceiling, settings.host.home)).policy,
                               settings.host.home));
  }
  return registry::Directory::of(std::move(tenants));
}

Result<int> run_server(ServeOptions& options, const Context& context) {
  Settings& settings = options.settings;
  settings.host = context.host;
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
  if (options.idle_stop) settings.caps.idle_stop = TRY(policy::parse_duration(*options.idle_stop));
  if (options.idle_expire) settings.idle_expire = TRY(policy::parse_duration(*options.idle_expire));
  if (options.drain) settings.drain = TRY(policy::parse_duration(*options.drain));
  if (options.overcommit)
    settings.caps.overcommit = TRY(read_overcommit(*options.overcommit, settings.host));
  if (options.config && settings.token.size() < registry::kShortestToken) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "--config needs an operator's token of 16 or more characters",
                     "Without one, any tenant could act as the operator. Set HUTCH_TOKEN.");
  }
  settings.read_directory = [&options] { return read_directory(options); };
  TRY(serve(settings, options.fronts));
  return 0;
}

void define_serve(Parser parser) {
  auto& options = parser.make<ServeOptions>();
  Settings& settings = options.settings;
  parser
      .optional("--listen", "HOST:PORT|SOCKET", settings.listen,
                "HUTCH_HOME/serve.sock unless given. TCP needs HUTCH_TOKEN")
      .optional("--config", "FILE", options.config,
                "The tenants. SIGHUP reads it and the policies again")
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
      .optional("--overcommit", "1", options.overcommit,
                "Let the sandboxes' memory limits add up to this many times --max-memory")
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
