// Replacing a session's policy.

#include "base/sys/text.hpp"
#include "isolation/share.hpp"
#include "policy/validate.hpp"
#include "session/policy_change.hpp"

namespace hutch {
namespace {

/// A session's files are changes to its image, and fit no other.
Result<> check_keeps_image(const std::string& before, const std::string& after) {
  if (before == after) return {};
  return sys::fail(ErrorCode::PolicyConflict,
                   "a session's image never changes, and this one has " +
                       (before.empty() ? "none" : sys::quoted(before)),
                   "Leave filesystem.image out, or make a new session on " + sys::quoted(after) +
                       " and copy the files to it.");
}

/// A new session can run as the owner of a mount that cannot be mapped. A kept one has its user.
Result<> check_can_mount(const session::Store& store, const Policy& policy) {
  const auto rules = TRY(store.rules_for(policy));
  for (const Mount& mount : TRY(policy::resolve_mounts(rules->policy(), store.home().path()))) {
    if (store.is_kept() && !store.image()) TRY(isolation::share_foreign(mount, store.user()));
  }
  return {};
}

}  // namespace

Result<> Session::set_policy(const Policy& policy) {
  const auto replace = [&](const Policy& before) -> Result<Policy> {
    Policy after = policy;
    if (after.filesystem.image.empty()) after.filesystem.image = before.filesystem.image;
    TRY(check_keeps_image(before.filesystem.image, after.filesystem.image));
    TRY(check_can_mount(state_->store(), after));
    return after;
  };
  return session::change_policy(*state_, audit::PolicySet::Reason::Replaced, replace);
}

}  // namespace hutch
