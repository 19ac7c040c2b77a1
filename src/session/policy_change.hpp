#pragma once

#include "session/state.hpp"

/// What `tighten` and `set_policy` share: giving a session that exists another policy.
namespace hutch::session {

/// Gives the new policy, or refuses. It may be asked more than once.
using PolicyChooser = std::function<Result<Policy>(const Policy& before)>;

/// A running sandbox takes the change if it can, and is otherwise stopped. Everything that could
/// refuse the change is checked first. A limit that the session has outgrown is refused with
/// `NoSpace` for `limits.disk`, and with `PolicyConflict` for `limits.audit`.
Result<> change_policy(Session::State& state, audit::PolicySet::Reason reason,
                       const PolicyChooser& choose);

}  // namespace hutch::session
