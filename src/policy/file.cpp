// Whole policies: reading, writing and comparing them, key by key.

#include <algorithm>

#include "base/sys/fd.hpp"
#include "base/sys/text.hpp"
#include "base/sys/transient.hpp"
#include "policy/keys.hpp"
#include "policy/stored.hpp"
#include "policy/units.hpp"
#include "policy/validate.hpp"

namespace hutch {
namespace policy {
namespace {

const Key* find_key(std::string_view name) {
  const auto found = std::ranges::find(keys(), name, &Key::name);
  return found == keys().end() ? nullptr : &*found;
}

sys::Failure unknown_key(const Value& value) {
  std::vector<std::string_view> known;
  for (const Key& key : keys()) known.push_back(key.name);
  // A misspelt section is nearest to a section, not to a key in one.
  if (value.type == Value::Type::Table) {
    for (std::string_view& name : known) name = name.substr(0, name.find('.'));
  }
  const std::string by_name = suggest(value.name, known);
  const bool misplaced = std::ranges::any_of(known, [&](std::string_view name) {
    return name.substr(name.rfind('.') + 1) == value.key && value.key != "allow";
  });
  return value.complain("unknown key", misplaced ? suggest(value.key, known) : by_name);
}

Result<> read_key(const Value& value, Policy& policy) {
  const Key* key = find_key(value.name);
  if (key == nullptr) return unknown_key(value);
  TRY(key->read(value, policy));
  // Checked alone, so that a complaint can give the line.
  Policy alone;
  TRY(key->read(value, alone));
  Result<> valid = alone.validate();
  if (!valid && value.line > 0)
    valid.error().message.insert(0, "line " + std::to_string(value.line) + ": ");
  return valid;
}

Result<Policy> read_keys(const Value& document, Policy policy) {
  for (const Value& item : document.items) {
    const bool section = std::ranges::any_of(
        keys(), [&](const Key& key) { return key.name.starts_with(item.name + "."); });
    if (!section) {
      TRY(read_key(item, policy));
      continue;
    }
    TRY(item.expect(Value::Type::Table));
    for (const Value& inner : item.items) TRY(read_key(inner, policy));
  }
  TRY(policy.validate());
  return policy;
}

Result<Policy> read_policy(const Value& document, std::optional<Profile> profile) {
  // The profile sets the defaults for the other keys, wherever it stands.
  Policy named;
  if (const Value* value = document.find("profile")) TRY(read_key(*value, named));
  Policy parsed = TRY(read_keys(document, Policy::of(profile.value_or(named.profile))));
  parsed.profile = profile.value_or(named.profile);
  return parsed;
}

}  // namespace

Result<Policy> from_stored(std::string_view toml) {
  return read_policy(TRY(Value::parse_own(toml)), {});
}

Result<std::string> to_stored(const Policy& policy) {
  std::string toml = to_toml(policy);
  if (toml.size() > kMaxStored) {
    return sys::fail(
        ErrorCode::InvalidPolicy,
        "the policy is larger than " + format_size(kMaxStored) + " when it is written out",
        "Use fewer or shorter paths and variables.");
  }
  TRY(from_stored(toml));
  return toml;
}

Result<> set_key(Policy& policy, std::string_view name, const std::string& text) {
  return read_key({.type = Value::Type::Text, .name = std::string(name), .text = text}, policy);
}

Result<Policy> overlay(Policy base, std::string_view toml) {
  return read_keys(TRY(Value::parse(toml)), std::move(base));
}

Result<std::string> read_policy_file(const std::string& file) {
  return sys::read_file(file, kMaxDocument).map_error([](Error error) {
    if (!sys::is_transient(error)) error.code = ErrorCode::InvalidPolicy;
    return error;
  });
}

std::vector<std::string> differences(const Policy& before, const Policy& after) {
  std::vector<std::string> found;
  for (const Key& key : keys()) {
    const std::string old_value = key.write(before);
    const std::string new_value = key.write(after);
    if (old_value == new_value) continue;
    const auto brief = [](const std::string& value) { return value.empty() ? "unset" : value; };
    const bool lengthy = (old_value + new_value).find('\n') != std::string::npos;
    found.push_back(std::string(key.name) +
                    (lengthy ? "" : ": " + brief(old_value) + " -> " + brief(new_value)));
  }
  return found;
}

Result<> check_narrower(const Policy& before, const Policy& after) {
  for (const Key& key : keys()) {
    if (key.write(before) == key.write(after)) continue;
    if (key.narrows && TRY(key.narrows(before, after))) continue;
    return sys::fail(
        ErrorCode::PolicyConflict,
        std::string(key.name) + (key.narrows ? " would be widened" : " cannot be changed"),
        "This can only narrow a policy. An operator can widen a session's with `hutch session "
        "set-policy`, and a server's by changing the server's own policy.");
  }
  return {};
}

std::string to_toml(const Policy& policy, const Policy* base) {
  std::string toml;
  std::string_view open_section;
  for (const Key& key : keys()) {
    const std::string value = key.write(policy);
    if (value.empty() || (base != nullptr && value == key.write(*base))) continue;
    const std::size_t dot = key.name.find('.');
    const bool is_table = key.name == "environment";
    const std::string_view section =
        dot != std::string_view::npos || is_table ? key.name.substr(0, dot) : "";
    if (section == "network") {
      toml += value;
      continue;
    }
    if (std::exchange(open_section, section) != section)
      toml.append("\n[").append(section) += "]\n";
    toml += is_table ? value : std::string(key.name.substr(dot + 1)) + " = " + value + "\n";
  }
  return toml;
}

}  // namespace policy

Policy Policy::of(Profile profile) {
  Policy policy{.profile = profile};
  if (profile == Profile::Strict) {
    policy.limits.pids = 100;
    policy.limits.tmp = 32 << 20;
  }
  if (profile == Profile::Coding) {
    policy.shell_state = ShellState::Keep;
    policy.leftovers = Leftovers::Keep;
    policy.filesystem.tmp_exec = true;
    policy.debugging = true;
    policy.limits.timeout = std::chrono::minutes(10);
  }
  return policy;
}

Result<Policy> Policy::parse(std::string_view toml, std::optional<Profile> profile) {
  return policy::read_policy(TRY(policy::Value::parse(toml)), profile);
}

Result<Policy> Policy::load(const std::filesystem::path& file, std::optional<Profile> profile) {
  Result<Policy> loaded = parse(TRY(policy::read_policy_file(file)), profile);
  if (!loaded) loaded.error().message.insert(0, sys::printable(file.string()) + ": ");
  return loaded;
}

std::string Policy::to_toml() const { return policy::to_toml(*this); }

}  // namespace hutch
