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

Result<> check_user(const std::string& user, const Rules& rules) {
  if (user.empty()) return {};
  if (user.size() > 256 || !policy::is_plain_text(user))
    return sys::fail(ErrorCode::InvalidArgument, sys::quoted(user) + " is not a user");
  if (!rules.image) {
    return sys::fail(ErrorCode::InvalidArgument, "only a session on an image has users to choose",
                     "Leave the user out, or set filesystem.image.");
  }
  const auto is_root = [](std::string_view name) { return name == "root" || name == "0"; };
  if (rules.image->has_users || user == rules.image->user ||
      std::ranges::all_of(sys::split(user, ":"), is_root))
    return {};
  return sys::fail(ErrorCode::HostNotReady,
                   "this home's images have only root, so nothing can run as " + sys::quoted(user),
                   "`hutch doctor` says how to get a range of user IDs.");
}

Result<> check_fits_image(const Policy& policy, bool has_system, const std::string& workspace) {
  const auto conflict = [](const std::string& problem, std::string hint) {
    return sys::fail(ErrorCode::InvalidPolicy, problem, std::move(hint));
  };
  const Filesystem& files = policy.filesystem;
  if (files.image.empty()) return {};
  if (workspace.empty() && !(files.protect.empty() && files.hide.empty())) {
    return conflict("filesystem.protect and filesystem.hide cannot guard an image's own files",
                    "Give the session a directory of your own as its workspace, or use uploads.");
  }
  if (has_system && files.root != "/")
    return conflict("filesystem.root cannot be used with an image", "Set only one of them.");
  if (has_system && policy.commands) {
    return conflict("commands.allow cannot hold on an image, where root can rewrite any program",
                    "Remove commands.allow.");
  }
  return {};
}

/// With another account, the usual home is a symlink, so nothing can be mounted beneath it.
bool is_in_the_way_of_home(const std::string& path, const Policy& policy) {
  const std::string home = policy::home_of(policy);
  return sys::is_within(home, path) || (home != kHome && sys::is_within(path, kHome));
}

}  // namespace

Result<std::shared_ptr<const Rules>> Rules::of(const Policy& policy, const std::string& home,
                                               const std::string& workspace,
                                               std::optional<ImageSettings> image) {
  TRY(policy.validate());
  auto expanded = TRY(policy::expand(policy, home));
  Rules rules{policy, std::move(expanded)};
  TRY(check_fits_image(rules.policy(), image.has_value(), workspace));
  rules.environment =
      image ? policy::image_environment(rules.policy(), image->environment, kImageTrustDir)
            : policy::base_environment(rules.policy());
  // With only root, that stands in for the image's user.
  if (image && !image->has_users) rules.environment.emplace("HOME", image->home);
  // A path beneath /workspace could be shown only by making directories in the project itself.
  const bool at_own_path = policy.profile == Profile::Coding && !workspace.empty() &&
                           !sys::is_within(workspace, kWorkspace) &&
                           !is_in_the_way_of_home(workspace, policy) && workspace != kVarTmp;
  if (at_own_path) rules.project_path = workspace;
  rules.base_directory = image && workspace.empty() && !image->directory.empty()
                             ? sys::normalise(image->directory)
                             : kWorkspace;
  rules.start_directory = at_own_path ? workspace : rules.base_directory;
  rules.image = std::move(image);
  return std::make_shared<const Rules>(std::move(rules));
}

std::string Rules::home() const { return image ? image->home : policy::home_of(stated); }

Result<std::string> Rules::locate(const std::string& path) const {
  return inside_path(path, base_directory, home());
}

Result<std::vector<Blocked>> check_command(const Command& command, const Rules& rules,
                                           bool is_job) {
  const Policy& policy = rules.policy();
  TRY(check_shape(command, policy, is_job));
  TRY(check_user(command.user, rules));
  Findings refused(policy);
  for (const auto& [name, value] : command.environment) {
    if (!policy::loads_code(name, value)) continue;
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
