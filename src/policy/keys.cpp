#include "policy/keys.hpp"

#include <algorithm>

#include "base/sys/text.hpp"
#include "policy/environment.hpp"
#include "policy/network.hpp"
#include "policy/units.hpp"

namespace hutch::policy {
namespace {

using Names = std::set<std::string>;

/// `field` gives the member of a policy, const or not.
#define FIELD(member) \
  [](auto& policy) -> auto& { return policy.member; }

Key make_key(std::string_view name, auto field, auto read, auto write, auto narrows) {
  Key key{name,
          [=](const Value& value, Policy& policy) -> Result<> {
            field(policy) = TRY(read(value));
            return {};
          },
          [=](const Policy& policy) { return write(field(policy)); }};
  if constexpr (!std::is_null_pointer_v<decltype(narrows)>) {
    key.narrows = [=](const Policy& before, const Policy& after) {
      return narrows(field(before), field(after));
    };
  }
  return key;
}

constexpr auto kNoMore = [](const auto& before, const auto& after) { return after <= before; };
constexpr auto kNoLess = [](const auto& before, const auto& after) { return after >= before; };
constexpr auto kSubset = [](const Names& before, const Names& after) {
  return std::ranges::includes(before, after);
};

constexpr auto kSuperset = [](const Names& before, const Names& after) {
  return std::ranges::includes(after, before);
};

/// For a key that grants nothing, whatever its value.
constexpr auto kAnyChange = [](const auto& /*before*/, const auto& /*after*/) { return true; };

bool mounts_narrow(const std::vector<Mount>& before, const std::vector<Mount>& after) {
  return std::ranges::all_of(after, [&](const Mount& mount) {
    return sys::contains(before, mount) ||
           sys::contains(before, Mount{mount.source, mount.target, true});
  });
}

/// For a key that is no limit at all until it is set.
constexpr auto once_set(auto narrows) {
  return [=](const auto& before, const auto& after) {
    return !before || (after && narrows(*before, *after));
  };
}

constexpr auto if_set(auto write) {
  return [=](const auto& value) { return value ? write(*value) : std::string(); };
}

template <class Enumeration>
Key choice(std::string_view name, auto field, const std::vector<std::string_view>& words,
           auto narrows) {
  const auto read = [=](const Value& value) -> Result<Enumeration> {
    const auto found = std::ranges::find(words, sys::lower(sys::trim(TRY(value.as_text()))));
    if (found != words.end()) return static_cast<Enumeration>(found - words.begin());
    return value.complain(sys::quoted(value.text) + " is not one of " + sys::join(words, ", "));
  };
  const auto write = [=](Enumeration value) { return toml_string(words[static_cast<int>(value)]); };
  return make_key(name, field, read, write, narrows);
}

Result<std::uint64_t> read_size(const Value& value) {
  return value.locate(parse_size(TRY(value.as_scalar())));
}

std::string write_size(std::uint64_t bytes) { return toml_string(format_size(bytes)); }

Result<Names> read_names(const Value& value) {
  const std::vector<std::string> texts = TRY(value.as_texts());
  return Names(texts.begin(), texts.end());
}

Result<std::uint32_t> read_count(const Value& value) {
  const auto count = sys::to_integer<std::uint32_t>(TRY(value.as_scalar()));
  if (!count) return value.complain(sys::quoted(value.text) + " is not a whole number in range");
  return *count;
}

std::string write_flag(bool flag) { return flag ? "true" : "false"; }

std::string write_mounts(const std::vector<Mount>& mounts) {
  std::string list;
  for (const Mount& mount : mounts) {
    list += "\n  { source = " + toml_string(mount.source) +
            ", target = " + toml_string(mount.target) +
            ", writable = " + write_flag(mount.writable) + " },";
  }
  return "[" + list + (list.empty() ? "]" : "\n]");
}

std::string write_environment(const Environment& variables) {
  std::string lines;
  for (const auto& [name, value] : variables) {
    lines += toml_string(name) + " = " + toml_string(value) + "\n";
  }
  return lines;
}

/// The account's name grants nothing, unless its home would land on a path that the policy relies
/// on: commands could then write programs that are allowed, or hide their use of a sensitive path.
Key account_key() {
  Key key = make_key(
      "filesystem.account", FIELD(filesystem.account), std::mem_fn(&Value::as_text),
      [](const std::string& name) { return name.empty() ? name : toml_string(name); }, nullptr);
  key.narrows = [](const Policy& before, const Policy& after) {
    // On an image, another name could mean root.
    if (!before.filesystem.image.empty() && !before.filesystem.account.empty()) return false;
    const std::string home = home_of(after);
    const auto is_in_home = [&](std::string_view path) {
      return path.starts_with('/') && sys::is_within(sys::normalise(std::string(path)), home);
    };
    if (std::ranges::any_of(before.audit.sensitive, is_in_home)) return false;
    if (!before.commands) return true;
    const auto search = before.environment.find("PATH");
    return std::ranges::none_of(*before.commands, is_in_home) &&
           (search == before.environment.end() ||
            std::ranges::none_of(sys::split(search->second, ":"), is_in_home));
  };
  return key;
}

/// Leaves the key out of a policy that has its default, as those without a virtual machine do.
Key unless_default(Key key) {
  key.write = [write = key.write, usual = key.write(Policy())](const Policy& policy) {
    std::string text = write(policy);
    return text == usual ? std::string() : text;
  };
  return key;
}

std::vector<Key> make_keys() {
  const auto size = [](std::string_view name, auto field) {
    return make_key(name, field, read_size, write_size, kNoMore);
  };
  const auto names = [](std::string_view name, auto field, auto narrows) {
    return make_key(name, field, read_names, toml_list, narrows);
  };
  return {
      choice<Profile>("profile", FIELD(profile), {"default", "strict", "coding"}, nullptr),
      choice<ShellState>("shell_state", FIELD(shell_state), {"fresh", "keep"}, kAnyChange),
      choice<Leftovers>("leftovers", FIELD(leftovers), {"kill", "keep"}, kNoMore),
      unless_default(
          choice<Isolation>("isolation", FIELD(isolation), {"namespaces", "vm"}, kNoLess)),
      names("tools", FIELD(tools), kSubset),
      make_key(
          "limits.timeout", FIELD(limits.timeout),
          [](const Value& value) -> Result<std::chrono::milliseconds> {
            return value.locate(parse_duration(TRY(value.as_scalar())));
          },
          [](auto duration) { return toml_string(format_duration(duration)); }, kNoMore),
      size("limits.memory", FIELD(limits.memory)),
      make_key(
          "limits.pids", FIELD(limits.pids), read_count,
          [](std::uint32_t count) { return std::to_string(count); }, kNoMore),
      make_key(
          "limits.cpus", FIELD(limits.cpus),
          [](const Value& value) -> Result<double> {
            return value.locate(parse_number(TRY(value.as_scalar())));
          },
          format_number, kNoMore),
      size("limits.file_size", FIELD(limits.file_size)),
      size("limits.tmp", FIELD(limits.tmp)),
      size("limits.output", FIELD(limits.output)),
      make_key("limits.disk", FIELD(limits.disk), read_size, if_set(write_size), once_set(kNoMore)),
      choice<DiskEnforcement>("limits.disk_enforcement", FIELD(limits.disk_enforcement),
                              {"hard", "watchdog"}, kNoMore),
      make_key("limits.snapshots", FIELD(limits.snapshots), read_size, if_set(write_size),
               once_set(kNoMore)),
      size("limits.audit", FIELD(limits.audit)),
      make_key("filesystem.root", FIELD(filesystem.root), std::mem_fn(&Value::as_text), toml_string,
               nullptr),
      make_key(
          "filesystem.image", FIELD(filesystem.image), std::mem_fn(&Value::as_text),
          [](const std::string& name) { return name.empty() ? name : toml_string(name); }, nullptr),
      account_key(),
      make_key("filesystem.tmp_exec", FIELD(filesystem.tmp_exec), std::mem_fn(&Value::as_flag),
               write_flag, kNoMore),
      make_key("filesystem.mounts", FIELD(filesystem.mounts), read_mounts, write_mounts,
               mounts_narrow),
      names("filesystem.protect", FIELD(filesystem.protect), kSuperset),
      names("filesystem.hide", FIELD(filesystem.hide), kSuperset),
      make_key("environment", FIELD(environment), read_environment, write_environment, nullptr),
      make_key("commands.allow", FIELD(commands), read_names, if_set(toml_list), once_set(kSubset)),
      names("syscalls.allow", FIELD(syscalls), kSubset),
      make_key("syscalls.debugging", FIELD(debugging), std::mem_fn(&Value::as_flag), write_flag,
               kNoMore),
      choice<AuditLevel>("audit.level", FIELD(audit.level), {"minimal", "standard", "full"},
                         kNoLess),
      names("audit.sensitive", FIELD(audit.sensitive), kSuperset),
      unless_default(choice<Accelerator>("vm.accelerator", FIELD(vm.accelerator),
                                         {"kvm", "emulate"}, kNoMore)),
      unless_default(make_key("vm.kernel", FIELD(vm.kernel), std::mem_fn(&Value::as_text),
                              toml_string, nullptr)),
      make_key("network.allow", FIELD(network), read_rules, write_rules, rules_narrow),
  };
}

}  // namespace

std::span<const Key> keys() {
  static const std::vector<Key> all = make_keys();
  return all;
}

Result<std::vector<Mount>> read_mounts(const Value& list) {
  TRY(list.expect(Value::Type::List));
  std::vector<Mount> mounts;
  for (const Value& item : list.items) {
    TRY(item.expect_keys({"source", "target", "writable"}));
    const Value* source = item.find("source");
    const Value* target = item.find("target");
    const Value* writable = item.find("writable");
    if (source == nullptr) return item.complain("a mount needs a source");
    Mount& mount = mounts.emplace_back();
    mount.source = TRY(source->as_text());
    mount.target = TRY((target != nullptr ? target : source)->as_text());
    mount.writable = writable != nullptr && TRY(writable->as_flag());
  }
  return mounts;
}

Result<Environment> read_environment(const Value& table) {
  TRY(table.expect(Value::Type::Table));
  Environment variables;
  for (const Value& item : table.items) variables[item.key] = TRY(item.as_scalar());
  return variables;
}

}  // namespace hutch::policy
