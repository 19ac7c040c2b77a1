#include "host/setup.hpp"

#include <unistd.h>

#include "base/sys/child.hpp"
#include "base/sys/installation.hpp"
#include "base/sys/text.hpp"
#include "front/cli/options.hpp"
#include "policy/units.hpp"

namespace hutch::cli {
namespace {

struct SetupOptions {
  host::SetupRequest request{sys::own_variable("SUDO_USER"), sys::own_variable("HUTCH_HOME")};
  std::string volumes = "0", volume_size = "2GiB", isolation = "namespaces";
  bool yes = false;
  bool dry_run = false;
};

Result<> confirm() {
  if (isatty(STDIN_FILENO) == 0) {
    return sys::fail(ErrorCode::InvalidArgument,
                     "nothing was changed, as there is no terminal to ask on", "Add --yes.");
  }
  print("Make these changes? [y/N] ");
  std::array<char, 16> answer{};
  if (TRY(source_of(STDIN_FILENO)(answer)) > 0 && (answer[0] == 'y' || answer[0] == 'Y')) return {};
  return sys::fail(ErrorCode::InvalidArgument, "nothing was changed");
}

/// The same request, as a command that works under sudo.
std::string command_for_root(const SetupOptions& options) {
  const host::SetupRequest& request = options.request;
  std::vector<std::string> arguments;
  if (!request.user.empty()) arguments = {"--user", request.user};
  if (request.isolation == Isolation::Vm) arguments.insert(arguments.end(), {"--isolation", "vm"});
  if (request.volumes > 0) {
    arguments.insert(arguments.end(),
                     {"--volumes", options.volumes, "--volume-size", options.volume_size});
    if (!request.home.empty()) arguments.insert(arguments.end(), {"--home", request.home});
  }
  return sys::setup_command(arguments);
}

Result<int> set_up(SetupOptions& options, const Context& context) {
  options.request.volumes =
      TRY(parse_count(options.volumes, "a number of volumes up to 1000", 1000));
  options.request.volume_size = TRY(policy::parse_size(options.volume_size));
  options.request.isolation =
      TRY(args::PolicyOptions{.isolation = options.isolation}.policy()).isolation;
  const std::vector<host::Step> steps = TRY(host::plan_setup(context.host, options.request));
  std::vector<std::string> changes;
  for (const host::Step& step : steps) changes.push_back(step.description);
  if (!context.json)
    print(steps.empty() ? "This host needs no changes.\n" : sys::join(changes, "\n\n") + "\n");
  const bool applies = !steps.empty() && !options.dry_run;
  if (applies && geteuid() != 0) {
    return sys::fail(ErrorCode::PermissionDenied, "these changes take root",
                     "Run " + command_for_root(options) + ".");
  }
  if (applies && !options.yes) TRY(confirm());
  for (const host::Step& step : steps) {
    if (applies) TRY(step.apply());
  }
  return context.report({{"changes", changes}, {"applied", applies}}, applies ? "Done.\n" : "");
}

}  // namespace

void define_setup(Parser parser) {
  auto& options = parser.make<SetupOptions>();
  parser.flag("-y,--yes", options.yes, "Do not ask first")
      .flag("--dry-run", options.dry_run, "Only show the changes")
      .optional("--user", "NAME", options.request.user,
                "Who will run hutch; the one who ran sudo unless given")
      .optional("--isolation", "vm", options.isolation, "Prepare for virtual machines too")
      .optional("--volumes", "N", options.volumes,
                "Prepare volumes, so that the user can have a hard limits.disk")
      .optional("--volume-size", "2G", options.volume_size,
                "The largest limits.disk that each can hold")
      .optional("--home", "DIR", options.request.home,
                "The user's HUTCH_HOME, if it is not the default")
      .does([&](Context& context) { return set_up(options, context); });
}

}  // namespace hutch::cli
