#include "policy/tools.hpp"

#include <algorithm>

#include "base/sys/dir.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transient.hpp"
#include "embedded/tools.hpp"
#include "policy/keys.hpp"

namespace hutch::policy {
namespace {

Result<Bundle> parse_bundle(std::string_view toml) {
  const Value table = TRY(Value::parse(toml));
  TRY(table.expect_keys(
      {"description", "commands", "helpers", "mounts", "environment", "syscalls"}));
  Bundle bundle;
  for (const Value& item : table.items) {
    if (item.key == "description") bundle.description = TRY(item.as_text());
    if (item.key == "commands") bundle.commands = TRY(item.as_texts());
    if (item.key == "helpers") bundle.helpers = TRY(item.as_texts());
    if (item.key == "mounts") bundle.mounts = TRY(read_mounts(item));
    if (item.key == "environment") bundle.environment = TRY(read_environment(item));
    if (item.key == "syscalls") bundle.syscalls = TRY(item.as_texts());
  }
  return bundle;
}

void fold_in(Policy& policy, const Bundle& bundle) {
  if (policy.commands) policy.commands->insert(bundle.commands.begin(), bundle.commands.end());
  for (const Mount& mount : bundle.mounts) {
    if (!sys::contains(policy.filesystem.mounts, mount)) policy.filesystem.mounts.push_back(mount);
  }
  policy.environment.insert(bundle.environment.begin(), bundle.environment.end());
  policy.syscalls.insert(bundle.syscalls.begin(), bundle.syscalls.end());
}

}  // namespace

Result<std::vector<Bundle>> known_bundles(const std::string& home) {
  constexpr std::string_view kSuffix = ".toml";
  std::map<std::string, std::string> files(embedded::kTools.begin(), embedded::kTools.end());
  const Result<sys::Dir> own = sys::Dir::open(home + "/tools");
  if (!own && sys::is_transient(own.error())) return sys::Failure(own.error());
  if (own) {
    for (const sys::Dir::Entry& entry : TRY(own->entries())) {
      if (entry.name.ends_with(kSuffix))
        files[entry.name] = TRY(read_policy_file(own->path_of(entry.name)));
    }
  }
  std::vector<Bundle> bundles;
  for (const auto& [file, toml] : files) {
    Result<Bundle> bundle = parse_bundle(toml);
    if (!bundle) bundle.error().message.insert(0, "the tool " + sys::quoted(file) + ": ");
    bundles.push_back(TRY(std::move(bundle)));
    bundles.back().name = file.substr(0, file.size() - kSuffix.size());
  }
  return bundles;
}

Result<Expanded> expand(const Policy& policy, const std::string& home) {
  Expanded expanded{policy};
  if (policy.tools.empty() && !policy.commands) return expanded;
  const std::vector<Bundle> known = TRY(known_bundles(home));
  for (const std::string& name : policy.tools) {
    const auto bundle = std::ranges::find(known, name, &Bundle::name);
    if (bundle == known.end()) {
      std::vector<std::string_view> names;
      for (const Bundle& other : known) names.emplace_back(other.name);
      return sys::fail(ErrorCode::InvalidPolicy, "tools: there is no tool " + sys::quoted(name),
                       suggest(name, names));
    }
    fold_in(expanded.policy, *bundle);
    expanded.bundles.push_back(*bundle);
  }
  for (const std::string& command : expanded.policy.commands.value_or(std::set<std::string>())) {
    for (const Bundle& bundle : known) {
      if (!sys::contains(bundle.commands, sys::name_of(command))) continue;
      expanded.helpers.insert(bundle.helpers.begin(), bundle.helpers.end());
    }
  }
  TRY(expanded.policy.validate());
  return expanded;
}

}  // namespace hutch::policy
