#include "front/cli/usage.hpp"

#include "front/cli/session.hpp"
#include "policy/units.hpp"

namespace hutch::cli {
namespace {

constexpr const char* kEverySession = "*";

struct StatsOptions {
  std::vector<std::string> ids;
};

Result<SessionStats> stats_of(const Host& host, const std::string& id) {
  const Session session = TRY(Session::open(host, id));
  return report::unless_deleted(session, session.stats());
}

/// With no ID given, a session that cannot be measured does not hide the others.
Result<int> show_stats(const StatsOptions& options, const Context& context) {
  std::vector<SessionStats> all;
  bool is_whole = true;
  if (options.ids != std::vector<std::string>{kEverySession}) {
    for (const std::string& id : options.ids) all.push_back(TRY(stats_of(context.host, id)));
  } else {
    for (const SessionInfo& info : TRY(Session::list(context.host))) {
      const Result<SessionStats> stats = stats_of(context.host, info.id);
      if (stats) all.push_back(*stats);
      if (stats || stats.error().code == ErrorCode::SessionNotFound) continue;
      say(info.id + " is left out: " + stats.error().message);
      is_whole = false;
    }
  }
  std::vector<std::vector<std::string>> rows{
      {"ID", "STATE", "MEMORY", "CPU TIME", "PROCESSES", "DISK"}};
  for (const SessionStats& stats : all) {
    const auto tenths = stats.cpu.count() / 100;
    rows.push_back({stats.id, state_of(stats), policy::approximate_size(stats.memory),
                    std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + "s",
                    std::to_string(stats.processes), policy::approximate_size(stats.disk)});
  }
  TRY(context.report({{"sessions", json::view(all)}}, table(rows)));
  return is_whole ? 0 : 1;
}

}  // namespace

std::string state_of(const SessionStats& stats) { return json::text(json::view(stats), "state"); }

void default_to_every_session(std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || arguments[0] != "session" || arguments[1] != "stats") return;
  const auto is_flag = [](const std::string& word) { return word.starts_with('-'); };
  if (std::all_of(arguments.begin() + 2, arguments.end(), is_flag))
    arguments.emplace_back(kEverySession);
}

void define_usage(Parser session) {
  SessionVerb(session.verb("pause", "Freeze the sandbox's processes until it is next used"))
      .does([](Session& found, Context& context) { return done(context, found.pause()); });
  SessionVerb(session.verb("resume", "Let a paused sandbox's processes go on"))
      .does([](Session& found, Context& context) { return done(context, found.resume()); });

  auto& options = session.make<StatsOptions>();
  session.verb("stats", "Show the memory, CPU time, processes and disk that sessions use")
      .required("ID", options.ids, "The sessions; all of them unless given")
      .does([&](Context& context) { return show_stats(options, context); });
}

}  // namespace hutch::cli
