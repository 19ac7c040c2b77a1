#include "front/cli/session.hpp"

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "front/cli/options.hpp"
#include "policy/describe.hpp"
#include "policy/keys.hpp"
#include "policy/units.hpp"
#include "session/labels.hpp"

namespace hutch::cli {
namespace {

struct SessionOptions : PolicyOptions {
  std::optional<std::string> new_id, idle, workspace;
  std::vector<std::string> ids, labels;
  std::string narrower;
};

Result<Labels> parse_label_flags(const std::vector<std::string>& flags) {
  Labels labels;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return sys::fail(ErrorCode::InvalidArgument, sys::quoted(flag) + " is not a label",
                       "Write --label KEY=VALUE.");
    }
    if (!labels.emplace(flag.substr(0, equals), flag.substr(equals + 1)).second) {
      return sys::fail(ErrorCode::InvalidArgument,
                       "the label " + sys::quoted(flag.substr(0, equals)) + " is given twice");
    }
  }
  TRY(session::check_labels(labels));
  return labels;
}

/// Any word that is not plain is quoted, and a long one is cut. `--json` has them whole.
std::string labels_in_brief(const Labels& labels) {
  const auto word = [](const std::string& text) {
    constexpr std::size_t kLongest = 64;
    const bool is_plain = text.size() <= kLongest && text.find_first_of(" =\"'") == text.npos;
    return is_plain ? text : sys::quoted(text);
  };
  std::vector<std::string> pairs;
  for (const auto& [key, value] : labels) pairs.push_back(word(key) + "=" + word(value));
  return sys::join(pairs, " ");
}

Result<int> create_session(const SessionOptions& options, const Context& context) {
  const Labels labels = TRY(parse_label_flags(options.labels));
  const std::string id = options.new_id.value_or(TRY(sys::random_name()));
  // Where the session exists already, `create` gives the error.
  const bool in_directory = options.workspace && !Session::open(context.host, id);
  Session session = TRY(in_directory ? Session::in_directory(context.host, id, *options.workspace,
                                                             TRY(options.policy()))
                                     : Session::create(context.host, id, TRY(options.policy())));
  if (!labels.empty()) TRY(session.set_labels(labels));
  return context.report(TRY(json::describe(session)), id + "\n");
}

Result<int> list_sessions(const SessionOptions& options, const Context& context) {
  const Labels wanted = TRY(parse_label_flags(options.labels));
  std::vector<SessionInfo> sessions = TRY(Session::list(context.host));
  std::erase_if(sessions, [&](const SessionInfo& info) {
    return !std::ranges::includes(info.labels, wanted);
  });
  std::vector<std::vector<std::string>> rows{{"ID", "STATE", "LAST USED"}};
  for (const SessionInfo& info : sessions) {
    const char* active = info.paused ? "paused" : "running";
    rows.push_back({info.id, info.running ? active : "stopped", json::timestamp(info.last_used)});
    if (info.labels.empty()) continue;
    rows.back().push_back(labels_in_brief(info.labels));
    rows.front().resize(rows.back().size(), "LABELS");
  }
  return context.report(json::view(json::Sessions{sessions}), table(rows));
}

Result<int> show_session(Session& session, Context& context) {
  const json::Json view = TRY(json::describe(session));
  const json::Json& disk = view["disk"];
  Policy policy = TRY(session.policy());
  for (auto& [name, value] : policy.environment) value = "(set)";
  const std::vector<std::string> snapshots = TRY(session.snapshots());
  const auto labels = view["labels"].get<Labels>();
  const std::string text = table(
      {{"Session  ", session.id() + ", " + json::text(view, "state")},
       {"Created", view["created"]},
       {"Workspace",
        session.own_workspace().empty() ? "its own" : session.own_workspace().string()},
       {"Last used", view["last_used"]},
       {"Disk", policy::approximate_size(disk["used_bytes"]) + " in " + json::dump(disk["files"]) +
                    " files; enforcement: " + json::text(disk, "enforcement")},
       {"Snapshots", snapshots.empty() ? "none" : sys::join(snapshots, " ")},
       {"Labels", labels.empty() ? "none" : labels_in_brief(labels)}});
  // A policy whose tool has gone is shown as it is stored.
  const Result<policy::Expanded> expanded = policy::expand(policy, context.host.home);
  return context.report(view, text + (expanded ? policy::describe(*expanded) : policy.to_toml()));
}

/// With neither a file nor a profile, the flags change the policy that the session has.
Result<> replace_policy(Session& session, const PolicyOptions& flags) {
  if (flags.file || flags.profile) return session.set_policy(TRY(flags.policy()));
  if (!flags.image && !flags.timeout && !flags.memory && !flags.pids && !flags.cpus &&
      !flags.disk) {
    return sys::fail(ErrorCode::InvalidArgument, "no policy was given",
                     "Give -p FILE, --profile NAME, or a flag such as --memory.");
  }
  return session.set_policy(TRY(flags.policy(TRY(session.policy()))));
}

/// One that cannot be deleted does not keep the others. The error is about the first such.
Result<int> delete_sessions(const std::vector<std::string>& ids, const Context& context) {
  std::vector<Error> problems;
  for (const std::string& id : std::set(ids.begin(), ids.end())) {
    if (const Result<> removed = Session::remove(context.host, id); !removed)
      problems.push_back(removed.error());
  }
  if (problems.empty()) return done(context, {});
  if (problems.size() > 1)
    problems[0].message += " (" + std::to_string(problems.size() - 1) + " more were not deleted)";
  return sys::Failure(problems[0]);
}

Result<int> collect_sessions(const SessionOptions& options, const Context& context) {
  std::optional<std::chrono::milliseconds> idle;
  if (options.idle) idle = TRY(policy::parse_duration(*options.idle));
  const std::vector<std::string> deleted = TRY(Session::collect(context.host, idle));
  return context.report({{"deleted", deleted}},
                        deleted.empty() ? "" : sys::join(deleted, "\n") + "\n");
}

}  // namespace

void define_session(Parser parser) {
  auto& options = parser.make<SessionOptions>();
  Parser create = parser.verb("create", "Make a session, and print its ID");
  create.optional("ID", "", options.new_id, "Its ID; a random one unless given")
      .optional("-w,--workspace", "DIR", options.workspace, "Your own directory as /workspace")
      .repeated("--label", "KEY=VALUE", options.labels, "A label to find it by; repeatable");
  options.add_to(create);
  create.does([&](Context& context) { return create_session(options, context); });

  parser.verb("list", "List the sessions")
      .repeated("--label", "KEY=VALUE", options.labels, "Only those with this label; repeatable")
      .does([&](Context& context) { return list_sessions(options, context); });
  SessionVerb(parser.verb("show", "Show a session's state, disk and policy")).does(show_session);
  parser.verb("delete", "Stop sessions and delete their files, snapshots and logs")
      .required("ID", options.ids, "The sessions")
      .does([&](Context& context) { return delete_sessions(options.ids, context); });
  parser.verb("gc", "Clear what crashes left, free unused layers, and delete idle sessions")
      .optional("--idle", "24h", options.idle, "Delete stopped sessions unused for this long")
      .does([&](Context& context) { return collect_sessions(options, context); });

  SessionVerb(parser.verb("start", "Keep the sandbox up between commands"))
      .does([](Session& session, Context& context) { return done(context, session.start()); });
  SessionVerb(parser.verb("stop", "End the sandbox's processes; its files stay"))
      .does([](Session& session, Context& context) { return done(context, session.stop()); });

  SessionVerb tighten(parser.verb("tighten", "Narrow a session's policy"));
  tighten->required("-p,--policy", options.narrower, "A file whose keys replace the session's");
  tighten.does([&](Session& session, Context& context) -> Result<int> {
    return done(context, session.tighten(TRY(policy::read_policy_file(options.narrower))));
  });
  Parser set_policy = parser.verb("set-policy", "Replace a session's policy, wider or narrower");
  SessionVerb(set_policy).does([&](Session& session, Context& context) {
    return done(context, replace_policy(session, options));
  });
  options.add_to(set_policy);
  define_jobs(parser);
  define_history(parser);
  define_forward(parser);
  define_denial(parser);
}

}  // namespace hutch::cli
