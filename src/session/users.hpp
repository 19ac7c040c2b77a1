#pragma once

#include <functional>
#include <set>

#include "base/sys/ids.hpp"
#include "session/home.hpp"

/// Which user a session is on the host. Root gives each session one of its own. Any other caller,
/// and root of a user namespace that has no other IDs, can only run sessions as itself.
namespace hutch::session {

struct ChosenUser {
  sys::Owner user;
  sys::Fd reservation;  ///< While this is open, no other session of the home is given the user.
};

/// Lists the uids of a home's kept sessions.
using KeptUsers = std::function<Result<std::set<uid_t>>()>;

/// For a new session. `kept_users` is given if that session is to be kept.
Result<ChosenUser> choose_user(const Home& home, const KeptUsers& kept_users);

/// The user for the kept session `id`, whose record names `stored`. It is an error if that user
/// cannot be used in this user namespace.
Result<sys::Owner> resume_user(const sys::UserNamespace& space, const std::string& id,
                               sys::Owner stored);

}  // namespace hutch::session
