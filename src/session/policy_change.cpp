#include "session/policy_change.hpp"

#include <sys/file.h>

#include "audit/log.hpp"
#include "base/sys/text.hpp"
#include "policy/keys.hpp"
#include "policy/stored.hpp"
#include "policy/units.hpp"
#include "session/history.hpp"
#include "session/journal.hpp"

namespace hutch::session {
namespace {

/// Nothing if there is no `limits.disk` to enforce.
std::optional<DiskEnforcement> enforcement_of(const Limits& limits) {
  return limits.disk ? std::optional(limits.disk_enforcement) : std::nullopt;
}

bool changes_disk(const Limits& before, const Limits& after) {
  return before.disk != after.disk || enforcement_of(before) != enforcement_of(after);
}

/// A sandbox gets its proxy when it starts, and the keeper reads credentials from its own
/// environment then.
bool proxy_can_take(const std::vector<NetworkRule>& before, const std::vector<NetworkRule>& after) {
  return std::ranges::all_of(after, [&](const NetworkRule& rule) {
    return rule.credential ? std::ranges::find(before, rule.credential, &NetworkRule::credential) !=
                                 before.end()
                           : !before.empty();
  });
}

/// Whether a running sandbox can take the change. Its mounts and its filter are fixed.
bool applies_live(const Policy& before, Policy after) {
  // A process keeps its variables, so only a stop takes a value away.
  const bool keeps_variables = std::ranges::includes(after.environment, before.environment);
  if (!keeps_variables || !proxy_can_take(before.network, after.network) ||
      after.limits.tmp != before.limits.tmp ||
      enforcement_of(after.limits) != enforcement_of(before.limits)) {
    return false;
  }
  after.limits = before.limits;
  after.leftovers = before.leftovers;
  after.shell_state = before.shell_state;
  after.environment = before.environment;
  after.commands = before.commands;
  after.network = before.network;
  return after == before;
}

/// Adds to the difference `key` the names of the items that were added, removed or changed.
template <class Items, class NameOf>
void name_changed_items(std::vector<std::string>& differences, const std::string& key,
                        const Items& before, const Items& after, NameOf name_of) {
  const auto found = std::ranges::find(differences, key);
  if (found == differences.end()) return;
  using Group = std::vector<typename Items::value_type>;
  std::map<std::string, std::pair<Group, Group>> by_name;
  for (const auto& item : before) by_name[std::invoke(name_of, item)].first.push_back(item);
  for (const auto& item : after) by_name[std::invoke(name_of, item)].second.push_back(item);
  std::vector<std::string> changes;
  for (const auto& [name, groups] : by_name) {
    if (groups.first == groups.second) continue;
    const char* kept = groups.second.empty() ? "removed " : "changed ";
    changes.push_back((groups.first.empty() ? "added " : kept) + name);
  }
  if (!changes.empty()) *found += ": " + sys::join(changes, ", ");
}

/// For the audit log. A server's clients can read these, so none has a path of the host's.
std::vector<std::string> describe_change(const Policy& before, const Policy& after) {
  std::vector<std::string> differences = policy::differences(before, after);
  name_changed_items(differences, "environment", before.environment, after.environment,
                     &Environment::value_type::first);
  name_changed_items(differences, "filesystem.mounts", before.filesystem.mounts,
                     after.filesystem.mounts, &Mount::target);
  name_changed_items(differences, "network.allow", before.network, after.network,
                     &NetworkRule::host);
  for (std::string& difference : differences) {
    for (const std::string key : {"filesystem.root", "vm.kernel"}) {
      if (difference.starts_with(key + ":")) difference = key;
    }
  }
  return differences;
}

/// One change. Its maker holds the policy's lock, and the files' lock if the disk changes.
class PolicyChange {
 public:
  PolicyChange(Session::State& state, audit::PolicySet::Reason reason, const Policy& before,
               const Policy& after)
      : state_(state), store_(state.store()), reason_(reason), before_(before), after_(after) {}

  Result<> make() {
    TRY(store_.rules_for(after_));
    TRY(policy::to_stored(after_));
    TRY(check_audit_limit());
    const bool moves_files = changes_disk(before_.limits, after_.limits) && TRY(check_disk_limit());
    if (moves_files) return state_.while_stopped([&] { return store_with_new_volume(); });
    if (!applies_live(before_, after_))
      return state_.while_stopped([&] { return store_in_place(); });
    // A keeper from another release may be unable to read the new policy, and joining restarts it.
    // One that does not answer is dealt with below.
    if (store_.is_kept()) (void)state_.link_if_running();
    TRY(store_in_place());
    // If the new limits cannot be applied, the sandbox must not go on running under the old ones.
    if (refresh_sandbox()) return {};
    return state_.while_stopped([&]() -> Result<> {
      TRY(store_.record(audit::SessionEvent{audit::SessionEvent::Action::Stopped,
                                            "it could not take the new policy while it ran"}));
      return {};
    });
  }

 private:
  [[nodiscard]] Result<> check_audit_limit() const {
    const std::uint64_t limit = after_.limits.audit;
    if (limit >= before_.limits.audit || TRY(audit::fits_within(store_.dir(), limit))) return {};
    return sys::fail(
        ErrorCode::PolicyConflict,
        "the audit log is already too large for a limits.audit of " + policy::format_size(limit),
        "Lowering the limit never removes records. Choose a higher one.");
  }

  /// Says whether the files have to move to a new volume.
  [[nodiscard]] Result<bool> check_disk_limit() const {
    const Limits& limits = after_.limits;
    if (!store_.workspace().empty()) TRY(check_can_cap_own_workspace(limits));
    const disk::Volume volume = TRY(store_.volume());
    const bool moves_files = !volume.can_take(limits);
    if (limits.disk && (moves_files || !before_.limits.disk || limits.disk < before_.limits.disk)) {
      TRY(store_.with_rights([&] { return volume.check_fits(*limits.disk); })
              .map_error([](Error error) {
                if (error.code == ErrorCode::NoSpace)
                  error.hint = "Remove some files first, or choose a higher limit.";
                return error;
              }));
    }
    // An empty one shows that the host can provide such a volume, before the sandbox is stopped.
    if (moves_files) {
      const Scratch trial = TRY(Scratch::make(store_.home()));
      TRY(store_.make_volume(trial.dir(), limits, {}));
    }
    return moves_files;
  }

  Result<> store_policy() const {
    return store_.set_policy(after_,
                             policy_event(after_, reason_, describe_change(before_, after_)));
  }

  /// Stores the policy and changes the volume. After a crash between the two, the stored policy
  /// never promises a hard cap that the volume lacks.
  Result<> store_along_with(const std::function<Result<>()>& change_volume,
                            const std::function<Result<>()>& undo) const {
    const Limits& before = before_.limits;
    const Limits& after = after_.limits;
    const bool loosens =
        enforcement_of(before) == DiskEnforcement::Hard &&
        (enforcement_of(after) != DiskEnforcement::Hard || after.disk > before.disk);
    if (loosens) {
      TRY(store_policy());
      Result<> changed = change_volume();
      if (!changed)
        (void)store_.set_policy(before_,
                                policy_event(before_, reason_, describe_change(after_, before_)));
      return changed;
    }
    Result<> stored = change_volume().and_then([&] { return store_policy(); });
    if (!stored) (void)undo();
    return stored;
  }

  Result<> store_in_place() const {
    if (!changes_disk(before_.limits, after_.limits)) return store_policy();
    disk::Volume volume = TRY(store_.volume());
    const auto set_cap = [&](const Limits& limits) {
      return store_.with_rights([&] { return volume.set_cap(limits.disk); });
    };
    return store_along_with([&] { return set_cap(after_.limits); },
                            [&] { return set_cap(before_.limits); });
  }

  /// The sandbox is stopped.
  Result<> store_with_new_volume() const {
    const Scratch scratch = TRY(Scratch::make(store_.home()));
    const disk::Volume volume = TRY(store_.volume());
    TRY(store_.make_volume(scratch.dir(), after_.limits,
                           copy_of(store_, volume.root(), bounds_within(store_, after_.limits))));
    bool is_swapped = false;
    const auto swap = [&] {
      return swap_in(scratch.dir(), kData, store_.dir(), kData).map([&] { is_swapped = true; });
    };
    return store_along_with(swap, [&] { return is_swapped ? swap() : Result<>(); });
  }

  Result<> refresh_sandbox() const {
    if (store_.is_kept()) return refresh_keeper(store_);
    if (const auto link = TRY(state_.link_if_running())) TRY(link->ask(Refresh{}));
    return {};
  }

  Session::State& state_;
  Store& store_;
  audit::PolicySet::Reason reason_;
  const Policy& before_;
  const Policy& after_;
};

}  // namespace

Result<> change_policy(Session::State& state, audit::PolicySet::Reason reason,
                       const PolicyChooser& choose) {
  Store& store = state.store();
  // A change to the disk waits for transfers. Other changes must not wait behind it, so the files'
  // lock comes first, and is taken only once it is known to be needed.
  for (sys::Fd files;; files = TRY(store.lock(LOCK_EX))) {
    const sys::Fd lock = TRY(store.lock_policy());
    const Policy before = TRY(store.stated_policy());
    const Policy after = TRY(choose(before));
    if (policy::differences(before, after).empty()) return {};
    if (files || !changes_disk(before.limits, after.limits))
      return PolicyChange(state, reason, before, after).make();
  }
}

}  // namespace hutch::session
