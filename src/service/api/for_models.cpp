#include "service/api/for_models.hpp"

#include "base/sys/text.hpp"
#include "isolation/paths.hpp"
#include "policy/environment.hpp"
#include "session/base_image.hpp"

namespace hutch::api {
namespace {

/// A description is sent with every request to the model, so a long list is cut.
std::string briefly(const std::set<std::string>& names) {
  constexpr std::size_t kMostNamed = 12;
  std::vector<std::string> first(names.begin(), names.end());
  first.resize(std::min(first.size(), kMostNamed));
  return sys::join(first, ", ") + (names.size() > kMostNamed ? " and others" : "");
}

std::string explain_network(const Policy& policy) {
  if (policy.network.empty()) return "There is no network.";
  std::set<std::string> hosts;
  for (const NetworkRule& rule : policy.network) hosts.insert(rule.host);
  return "The only network is HTTP and HTTPS to " + briefly(hosts) + ".";
}

std::string explain_guards(const Setting& setting) {
  const Filesystem& files = setting.policy.filesystem;
  std::set<std::string> read_only = files.protect;
  if (setting.has_own_workspace && setting.policy.profile == Profile::Coding)
    read_only.insert({".git/config", ".git/hooks"});
  return (read_only.empty() ? ""
                            : " These are read-only if they exist: " + briefly(read_only) + ".") +
         (files.hide.empty() ? "" : " These cannot be read: " + briefly(files.hide) + ".");
}

std::string explain_rights(const Setting& setting) {
  if (setting.image_user.empty())
    return "There is no root, and system packages cannot be installed.";
  return "The system is the sandbox's own copy of the image " + setting.policy.filesystem.image +
         ". Commands run as " + setting.image_user +
         (setting.image_user == "root"
              ? ". They can change the system and install packages, and the changes are kept."
              : ", who cannot become root, so system packages cannot be installed.");
}

/// Nothing unless the session is on an image with a system of its own.
Result<std::optional<isolation::ImageSettings>> image_settings_of(const Session& session) {
  if (TRY(session.policy()).filesystem.image.empty()) return std::nullopt;
  // Every session's directory is two levels beneath its home.
  const std::filesystem::path directory = session.directory();
  const Host host{.home = directory.parent_path().parent_path()};
  return TRY(session::BaseImage::of(host, TRY(sys::Dir::open(directory))))
      .settings(TRY(session.policy()).filesystem.account);
}

Json timeout_in_seconds(const Limits& limits) {
  const std::int64_t milliseconds = limits.timeout.count();
  return milliseconds % 1000 == 0 ? Json(milliseconds / 1000)
                                  : Json(static_cast<double>(milliseconds) / 1000);
}

}  // namespace

Result<Setting> Setting::of(const Session& session) {
  const std::string start_directory = TRY(session.start_directory());
  Setting setting{TRY(session.policy()), start_directory, !session.own_workspace().empty()};
  setting.home_directory = policy::home_of(setting.policy);
  if (const auto image = TRY(image_settings_of(session))) {
    const std::string user = image->user.substr(0, image->user.find(':'));
    setting.home_directory = image->home;
    setting.image_user = !image->has_users || user.empty() || user == "0" ? "root" : user;
  }
  return setting;
}

std::string instructions(const Setting& setting) {
  return "These tools work in a Linux sandbox. " + explain_place(setting) +
         " When a result says that something was blocked, follow its hint.";
}

std::string explain_place(const Setting& setting) {
  const bool is_project = setting.has_own_workspace && setting.policy.profile == Profile::Coding;
  return "The workspace is " + setting.start_directory +
         (is_project && setting.start_directory != isolation::kWorkspace ? " (also at /workspace)"
                                                                         : "") +
         ", and its files are kept between calls." +
         (is_project ? "" : " The user's uploads are read-only in /workspace/uploads.") +
         explain_guards(setting) + " " + explain_network(setting.policy);
}

std::string explain_commands(const Setting& setting) {
  const Policy& policy = setting.policy;
  std::string text = explain_place(setting);
  text += policy.shell_state == ShellState::Keep
              ? " The shell remembers its directory, variables and functions between calls."
              : " Each call starts in a fresh shell, so `cd` and `export` do not last, unless the "
                "calls give the same `shell` name.";
  text += policy.leftovers == Leftovers::Keep
              ? " What a command leaves running with & becomes a job."
              : " What a command leaves running is killed, so use start_job for a server.";
  text += " " + explain_rights(setting);
  if (policy.debugging) text += " Debuggers and strace can run.";
  if (policy.commands) text += " Only these programs can run: " + briefly(*policy.commands) + ".";
  return text;
}

std::string explain_jobs(const Setting& setting) {
  return setting.policy.shell_state == ShellState::Keep
             ? "It starts with the directory and variables of run_command's shell."
             : "It starts in a fresh shell, unless `shell` names one.";
}

std::string explain_snapshots(const Setting& setting) {
  return setting.has_own_workspace
             ? "It does not work here, because the workspace is the user's own directory. Use git."
             : "";
}

Json schema_for_models(const Operation& operation, const Limits& limits) {
  Json schema = schema_of(operation.parameters, Operation::Audience::Models);
  for (const Parameter& parameter : operation.parameters) {
    if (!parameter.is_timeout) continue;
    const Json most = timeout_in_seconds(limits);
    schema["properties"][parameter.name].update(
        {{"maximum", most}, {"description", "In seconds, up to " + json::dump(most) + "."}});
  }
  return schema;
}

Json mend_arguments(std::span<const Parameter> parameters, const Json& arguments,
                    const Limits& limits, std::vector<std::string>& notes) {
  if (!arguments.is_object()) return arguments;
  Json mended = Json::object();
  for (const auto& given : arguments.items()) {
    if (!given.value().is_null()) mended[given.key()] = given.value();
  }
  for (const Parameter& parameter : parameters) {
    if (!mended.contains(parameter.name) || parameter.type == Parameter::Type::Text) continue;
    Json& value = mended[parameter.name];
    if (value.is_string()) {
      const Json parsed = json::parse(sys::lower(value.get<std::string>()), 1).value_or(Json());
      if (parsed.is_number() || parsed.is_boolean()) value = parsed;
    }
    if (parameter.is_timeout && value.is_number() && value > timeout_in_seconds(limits)) {
      value = timeout_in_seconds(limits);
      notes.push_back("the timeout was lowered to " + json::dump(value) +
                      " seconds, which is the limit; start_job has none");
    }
  }
  return mended;
}

}  // namespace hutch::api
