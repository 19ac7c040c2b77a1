// Narrowing a session's policy.

#include "policy/keys.hpp"
#include "session/policy_change.hpp"

namespace hutch {

Result<> Session::tighten(std::string_view toml) {
  const auto narrow = [&](const Policy& before) -> Result<Policy> {
    Policy after = TRY(policy::overlay(before, toml));
    TRY(policy::check_narrower(before, after));
    return after;
  };
  return session::change_policy(*state_, audit::PolicySet::Reason::Tightened, narrow);
}

}  // namespace hutch
