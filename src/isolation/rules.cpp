#include "isolation/rules.hpp"

#include "base/sys/text.hpp"
#include "isolation/findings.hpp"
#include "isolation/paths.hpp"
#include "policy/environment.hpp"
#include "policy/shell/programs.hpp"
#include "policy/units.hpp"

namespace hutch::isolation {
namespace {

/// The kernel takes 2 MiB of arguments and variables in all.
constexpr std::size_t kLongestLine = 1536 << 10;

Result<> check_shape(const Command& command, const Policy& policy, bool is_job) {
  const auto invalid = [](const std::string& problem) {
    return sys::fail(ErrorCode::InvalidArgument, problem);
  };
  if (!command.line.empty() && !command.argv.empty())
    return invalid("give a command line or an argv, not both");
  if (command.line.find('\0') != std::string::npos ||
      sys::join(command.argv, "").find('\0') != std::string::npos) {
    return invalid("the command has a NUL in it");
  }
  if (command.line.size() > kLongestLine) {
    return sys::fail(ErrorCode::TooLarge,
                     "the command line is longer than " + policy::format_size(kLongestLine),
                     "Write it to a file, and run that.");
  }
  if (command.timeout && command.timeout->count() <= 0)
    return invalid("the timeout must be at least 1ms");
  if (!is_job && command.timeout && *command.timeout > policy.limits.timeout) {
    return sys::fail(
        ErrorCode::PolicyConflict,
        "the timeout is longer than the policy's " + policy::format_duration(policy.limits.timeout),
        "Ask for less, or run it as a background job.");
  }
  TRY(inside_path(command.cwd));
  for (const auto& [name, value] : command.environment) TRY(policy::check_variable(name, value));
  return {};
}

}  // namespace

Result<std::shared_ptr<const Rules>> Rules::of(const Policy& policy, const std::string& home,
                                               const std::string& workspace) {
  TRY(policy.validate());
  auto expanded = TRY(policy::expand(policy, home));
  Rules rules{policy, std::move(expanded)};
  rules.environment = policy::base_environment(rules.policy());
  // A path beneath /workspace could be shown only by making directories in the project itself.
  const bool at_own_path = policy.profile == Profile::Coding && !workspace.empty() &&
                           !sys::is_within(workspace, kWorkspace) &&
                           !sys::is_within(kHome, workspace) && workspace != kVarTmp;
  rules.start_directory = at_own_path ? workspace : kWorkspace;
  return std::make_shared<const Rules>(std::move(rules));
}

Result<std::vector<Blocked>> check_command(const Command& command, const Rules& rules,
                                           bool is_job) {
  const Policy& policy = rules.policy();
  TRY(check_shape(command, policy, is_job));
  Findings refused(policy);
  for (const auto& [name, value] : command.environment) {
    if (!policy::loads_code(name)) continue;
    refused.add({Layer::Environment, "set", name, 1,
                 "This variable makes programs load other code, so it cannot be passed in. Run "
                 "without it."});
  }
  if (!policy.commands) return refused.blocked;
  std::set<std::string> allowed{"sh", "bash"};
  for (const std::string& entry : *policy.commands) allowed.insert(sys::name_of(entry));
  for (const std::string& name :
       command.argv.empty() ? shell::programs_named(command.line) : std::vector{command.argv[0]}) {
    const bool in_listed_dir =
        name.find('/') != std::string::npos &&
        std::ranges::any_of(*policy.commands, [&](const std::string& entry) {
          return entry.starts_with('/') &&
                 (!name.starts_with('/') || sys::is_within(sys::normalise(name), entry));
        });
    if (allowed.contains(sys::name_of(name)) || in_listed_dir ||
        refused.blocked.size() >= wire::kMaxObservationsOfAKind)
      continue;
    refused.add(refused_command(policy, "run", name.substr(0, wire::kMaxTarget)));
  }
  return refused.blocked;
}

}  // namespace hutch::isolation
