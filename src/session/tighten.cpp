// Narrowing a session's policy.

#include <sys/file.h>

#include "audit/log.hpp"
#include "policy/keys.hpp"
#include "policy/stored.hpp"
#include "policy/units.hpp"
#include "session/history.hpp"
#include "session/state.hpp"

namespace hutch {
namespace {

/// Whether a running sandbox can take the change. Its mounts and its filter are fixed.
bool applies_live(const Policy& before, Policy after) {
  const std::uint64_t tmp = after.limits.tmp;
  after.limits = before.limits;
  after.leftovers = before.leftovers;
  after.shell_state = before.shell_state;
  after.commands = before.commands;
  after.network = before.network;
  return after == before && tmp == before.limits.tmp;
}

/// Makes the checks that could refuse `after`, before anything has been changed.
Result<> check_usable(const session::Store& store, const Policy& before, const Policy& after) {
  TRY(store.rules_for(after));
  TRY(policy::to_stored(after));
  const std::uint64_t limit = after.limits.audit;
  if (limit == before.limits.audit || TRY(audit::fits_within(store.dir(), limit))) return {};
  return sys::fail(
      ErrorCode::PolicyConflict,
      "the audit log is already too large for a limits.audit of " + policy::format_size(limit),
      "Lowering the limit never removes records. Choose a higher one.");
}

}  // namespace

Result<> Session::tighten(std::string_view toml) {
  session::Store& store = state_->store();
  // A change to the disk waits for transfers. Other changes must not wait behind it.
  const Limits now = TRY(policy()).limits;
  const Limits wanted = TRY(policy::overlay(TRY(policy()), toml)).limits;
  const bool changes_disk =
      wanted.disk != now.disk || wanted.disk_enforcement != now.disk_enforcement;
  sys::Fd files = changes_disk ? TRY(store.lock(LOCK_EX)) : sys::Fd();
  const sys::Fd lock = TRY(store.lock_policy());
  const Policy before = TRY(policy());
  const Policy after = TRY(policy::overlay(before, toml));
  TRY(policy::check_narrower(before, after));
  std::vector<std::string> differences = policy::differences(before, after);
  if (differences.empty()) return {};
  TRY(check_usable(store, before, after));

  const Limits& limits = after.limits;
  const bool new_kind = limits.disk && (!before.limits.disk ||
                                        limits.disk_enforcement != before.limits.disk_enforcement);
  if (!files && (new_kind || limits.disk != before.limits.disk)) files = TRY(store.lock(LOCK_EX));
  if (new_kind) TRY(session::check_holds_workspace(store));
  if (!new_kind && limits.disk && limits.disk != before.limits.disk) {
    disk::Volume volume = TRY(store.volume());
    TRY(store.with_rights([&] { return volume.resize(*limits.disk); }));
  }
  if (new_kind || !applies_live(before, after)) {
    return state_->while_stopped([&]() -> Result<> {
      if (new_kind) TRY(session::change_volume(store, limits));
      return store.set_policy(after, std::move(differences));
    });
  }
  // A keeper from another release may be unable to read the new policy, and joining restarts it.
  // One that does not answer is dealt with below.
  if (store.is_kept()) (void)state_->link_if_running();
  TRY(store.set_policy(after, std::move(differences)));
  const Result<> applied = [&]() -> Result<> {
    if (store.is_kept()) return session::refresh_keeper(store);
    if (const auto link = TRY(state_->link_if_running())) TRY(link->ask(session::Refresh{}));
    return {};
  }();
  // If the new limits cannot be applied, the sandbox must not go on running under the old ones.
  return applied ? applied : stop();
}

}  // namespace hutch
