#include "policy/ceiling.hpp"

#include <algorithm>

#include "base/sys/text.hpp"
#include "policy/keys.hpp"
#include "policy/network.hpp"

namespace hutch::policy {
namespace {

void keep_common(std::set<std::string>& names, const std::set<std::string>& allowed) {
  std::erase_if(names, [&](const std::string& name) { return !allowed.contains(name); });
}

template <class Limit>
void lower_to(Limit& limit, const Limit& most) {
  limit = std::min(limit, most);
}

template <class Limit>
void lower_to(std::optional<Limit>& limit, const std::optional<Limit>& most) {
  if (most) limit = std::min(limit.value_or(*most), *most);
}

void hold_limits(Limits& limits, const Limits& most) {
  lower_to(limits.timeout, most.timeout);
  lower_to(limits.memory, most.memory);
  lower_to(limits.pids, most.pids);
  lower_to(limits.cpus, most.cpus);
  lower_to(limits.file_size, most.file_size);
  lower_to(limits.tmp, most.tmp);
  lower_to(limits.output, most.output);
  if (most.disk && !limits.disk) limits.disk_enforcement = most.disk_enforcement;
  if (most.disk) lower_to(limits.disk_enforcement, most.disk_enforcement);
  lower_to(limits.disk, most.disk);
  lower_to(limits.snapshots, most.snapshots);
  lower_to(limits.audit, most.audit);
}

void hold_filesystem(Filesystem& filesystem, const Filesystem& most) {
  filesystem.root = most.root;
  lower_to(filesystem.tmp_exec, most.tmp_exec);
  std::vector<Mount> mounts;
  for (const Mount& mount : filesystem.mounts) {
    const auto allowed = std::ranges::find_if(most.mounts, [&](const Mount& other) {
      return other.source == mount.source && other.target == mount.target;
    });
    if (allowed != most.mounts.end())
      mounts.push_back({mount.source, mount.target, mount.writable && allowed->writable});
  }
  filesystem.mounts = std::move(mounts);
  filesystem.protect.insert(most.protect.begin(), most.protect.end());
  filesystem.hide.insert(most.hide.begin(), most.hide.end());
}

/// The session's rules that the ceiling still covers. In place of the others come the ceiling's
/// rules that lie within them, with the credentials that the ceiling now gives those.
Result<Rules> held_rules(const Rules& ceiling, const Rules& rules) {
  if (TRY(rules_narrow(ceiling, rules))) return rules;
  Rules kept;
  Rules dropped;
  for (const NetworkRule& rule : rules)
    (TRY(rules_narrow(ceiling, {rule})) ? kept : dropped).push_back(rule);
  for (const NetworkRule& rule : ceiling) {
    Rules before = dropped;
    for (NetworkRule& old : before)
      old.credential = old.credential ? rule.credential : std::nullopt;
    if (TRY(rules_narrow(before, {rule})) && !sys::contains(kept, rule)) kept.push_back(rule);
  }
  return kept;
}

Profile stricter(Profile one, Profile other) {
  if (one == Profile::Strict || other == Profile::Strict) return Profile::Strict;
  return one == other ? one : Profile::Default;
}

}  // namespace

Result<Policy> held_to(const Policy& ceiling, const Policy& policy) {
  Policy held = policy;
  held.profile = stricter(held.profile, ceiling.profile);
  lower_to(held.leftovers, ceiling.leftovers);
  lower_to(held.debugging, ceiling.debugging);
  // A session that had no virtual machine has made no choice of accelerator.
  if (held.isolation != Isolation::Vm) held.vm.accelerator = ceiling.vm.accelerator;
  held.isolation = std::max(held.isolation, ceiling.isolation);
  lower_to(held.vm.accelerator, ceiling.vm.accelerator);
  held.vm.kernel = ceiling.vm.kernel;
  keep_common(held.tools, ceiling.tools);
  keep_common(held.syscalls, ceiling.syscalls);
  hold_limits(held.limits, ceiling.limits);
  hold_filesystem(held.filesystem, ceiling.filesystem);
  held.environment = ceiling.environment;
  if (ceiling.commands) {
    held.commands = held.commands.value_or(*ceiling.commands);
    keep_common(*held.commands, *ceiling.commands);
  }
  held.audit.level = std::max(held.audit.level, ceiling.audit.level);
  held.audit.sensitive.insert(ceiling.audit.sensitive.begin(), ceiling.audit.sensitive.end());
  held.network = TRY(held_rules(ceiling.network, held.network));

  // A key that the lines above do not know of must not get past the ceiling.
  Policy bound = ceiling;
  bound.profile = held.profile;
  bound.filesystem.image = held.filesystem.image;
  if (!bound.limits.disk) bound.limits.disk_enforcement = held.limits.disk_enforcement;
  // The user's name grants nothing, so a session keeps its own wherever the ceiling allows that.
  if (!check_narrower(bound, held)) held.filesystem.account = ceiling.filesystem.account;
  TRY(check_narrower(bound, held));
  return held;
}

}  // namespace hutch::policy
