#include "host/learn.hpp"

#include <bit>

#include "base/sys/text.hpp"
#include "policy/environment.hpp"
#include "policy/keys.hpp"
#include "policy/network.hpp"
#include "policy/shell/programs.hpp"
#include "policy/tools.hpp"
#include "service/report/reader.hpp"

namespace hutch::host {
namespace {

using Names = std::set<std::string>;

struct Lessons {
  Names programs;
  std::vector<std::pair<std::string, std::uint16_t>> destinations;
};

Result<Lessons> read_lessons(const Session& session) {
  Lessons lessons;
  report::Reader reader = TRY(report::Reader::open(session));
  while (const auto record = TRY(reader.next())) {
    if (json::member(*record, "allowed") == true) {
      lessons.destinations.emplace_back(json::text(*record, "host"), json::count(*record, "port"));
    }
    for (const json::Json& activity : json::member(*record, "activity")) {
      if (json::text(activity, "kind") == "ran")
        lessons.programs.insert(json::text(activity, "target"));
    }
  }
  return lessons;
}

/// The kernel runs a script's interpreter with no exec call to see.
std::string interpreter_of(Session& session, const std::string& program) {
  std::string start;
  (void)session.read_file(program, [&](std::string_view bytes) -> Result<> {
    start = bytes.substr(0, 256);
    return sys::Failure(Error{});
  });
  const std::vector<std::string_view> words = sys::split(start, "#! \t\n");
  return start.starts_with("#!") && !words.empty() ? std::string(words[0]) : "";
}

Result<Names> entry_points(Session& session, const Policy& base, const Command& command,
                           Names programs) {
  for (const std::string& program : Names(programs))
    programs.insert(interpreter_of(session, program));
  programs.erase("");
  const std::string search = policy::base_environment(base).at("PATH");
  Names names;
  for (const std::string& path : programs) {
    names.insert(sys::contains(sys::split(search, ":"), sys::parent_of(path)) ? sys::name_of(path)
                                                                              : path);
  }
  // What the line names has to be listed, even if it did not run this time. A helper does not.
  Names named;
  for (const std::string& name : shell::programs_named(command.line)) named.insert(name);
  if (!command.argv.empty()) named.insert(command.argv[0]);
  Policy so_far = base;
  so_far.commands = names;
  const Names helpers = TRY(policy::expand(so_far, {})).helpers;
  std::erase_if(names, [&](const std::string& name) {
    so_far.commands = Names{name};
    const bool brings_helpers =
        !policy::expand(so_far, {}).value_or(policy::Expanded()).helpers.empty();
    return !brings_helpers && std::ranges::any_of(helpers, [&](const std::string& helper) {
      return sys::is_within(name, helper);
    });
  });
  for (const std::string& name : named) {
    if (name.find('/') == std::string::npos || !names.contains(sys::name_of(name))) {
      names.insert(name.find('/') == std::string::npos ? name : sys::normalise(name, "/workspace"));
    }
  }
  for (const char* implied : {"sh", "bash"}) names.erase(implied);
  return names;
}

void fit_limits(Limits& limits, const RunResult& result) {
  using namespace std::chrono_literals;
  // The peak leaves out shared libraries that were in memory already, hence the high floor.
  limits.memory =
      std::min(limits.memory,
               std::bit_ceil(std::max<std::uint64_t>(2 * result.usage.peak_memory, 128 << 20)));
  limits.timeout = std::min<std::chrono::milliseconds>(
      limits.timeout, std::max<std::chrono::seconds>(
                          10s, std::chrono::ceil<std::chrono::seconds>(4 * result.duration)));
  if (result.usage.peak_processes > 0) {
    limits.pids =
        std::min(limits.pids, std::bit_ceil(std::max(2 * result.usage.peak_processes, 32U)));
  }
}

std::string comments_on(const RunResult& result) {
  std::string text;
  for (const Blocked& blocked : result.blocked) {
    if (text.empty()) text = "\n# The job was denied these. Nothing here grants them.\n";
    text += sys::printable("#   " + std::string(to_string(blocked.layer)) + ": " + blocked.action +
                           " " + blocked.target) +
            "\n";
  }
  Names suggested;
  for (const Blocked& blocked : result.blocked) {
    if (blocked.layer != Layer::Network || blocked.action == "socket") continue;
    std::string_view place = blocked.target;
    if (blocked.action == "request") place = place.substr(place.find(' ') + 1);
    place = place.substr(0, place.find('/'));
    const std::size_t colon =
        blocked.action == "resolve" ? std::string_view::npos : place.rfind(':');
    NetworkRule rule{std::string(place.substr(0, colon)), {443}};
    if (colon != std::string_view::npos)
      rule.ports = {sys::to_integer<std::uint16_t>(place.substr(colon + 1)).value_or(0)};
    if (policy::check_rule(rule)) suggested.insert(policy::write_rules({rule}));
  }
  for (const std::string& rule : suggested) {
    text += "#\n";
    for (const std::string_view line : sys::split(rule, "\n"))
      text.append("# ").append(line) += '\n';
  }
  return text;
}

}  // namespace

Policy policy_for_learning(Policy policy) {
  policy.commands.reset();
  policy.audit.level = AuditLevel::Full;
  // Init has to be the tracer, to see which programs run.
  policy.debugging = false;
  policy.shell_state = ShellState::Fresh;
  return policy;
}

Result<std::pair<RunResult, std::string>> learn(Session& session, const Policy& base,
                                                const Command& command) {
  RunResult result = TRY(session.run(command));
  const Lessons lessons = TRY(read_lessons(session));
  Policy learnt = base;
  learnt.commands = TRY(
      entry_points(session, Policy{.environment = base.environment}, command, lessons.programs));
  if (result.exit_code == 0) fit_limits(learnt.limits, result);
  std::erase_if(learnt.network, [&](const NetworkRule& rule) {
    return std::ranges::none_of(lessons.destinations, [&](const auto& place) {
      return policy::matches_destination(rule, place.first, place.second);
    });
  });
  Policy defaults = Policy::of(base.profile);
  defaults.profile = Profile::Default;
  std::string toml =
      result.exit_code == 0
          ? "# Learnt from one run. The limits leave room for at least twice what it used.\n"
          : "# The job failed with status " + std::to_string(result.exit_code) +
                ", so this may be incomplete.\n";
  toml += policy::to_toml(learnt, &defaults) + comments_on(result);
  return std::pair{std::move(result), std::move(toml)};
}

}  // namespace hutch::host
