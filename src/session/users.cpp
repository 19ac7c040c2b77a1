#include "session/users.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"

namespace hutch::session {
namespace {

/// A lock on byte N of this file reserves uid N. The file itself stays empty.
constexpr const char* kReservations = "users.lock";

bool has_unassigned_range(const sys::UserNamespace& space) {
  const std::uint64_t whole = sys::kUnassignedIds.end - sys::kUnassignedIds.first;
  return space.uids.within(sys::kUnassignedIds).size() == whole &&
         space.gids.within(sys::kUnassignedIds).size() == whole;
}

Result<sys::Owner> the_caller(const sys::UserNamespace& space) {
  if (space.uids.contains(geteuid())) return sys::Owner{geteuid(), getegid()};
  return sys::fail(
      ErrorCode::HostNotReady,
      "this user namespace maps no spare ID, so the sandbox would be the host's real root",
      "Run hutch outside this user namespace, make the namespace as an ordinary user, or map a "
      "range of user and group IDs into it and run hutch as its root.");
}

/// A sandbox with a user of its own must not keep root's supplementary groups.
Result<> check_groups_can_go() {
  if (getgroups(0, nullptr) == 0 || TRY(sys::may_set_groups())) return {};
  return sys::fail(
      ErrorCode::HostNotReady,
      "this user namespace denies setgroups, so the sandbox would keep your supplementary groups",
      "Make the namespace without writing \"deny\" to its setgroups file, or make it under "
      "`setpriv --clear-groups`.");
}

/// Says whether the lock was free. `type` is F_WRLCK or F_UNLCK.
Result<bool> set_reservation(const sys::Fd& file, uid_t uid, short type) {
  struct flock byte {
    .l_type = type, .l_whence = SEEK_SET, .l_start = uid, .l_len = 1
  };
  if (fcntl(file.get(), F_OFD_SETLK, &byte) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  return sys::fail_errno("lock", kReservations);
}

/// Kept sessions take the even places in `uids` and temporary ones the odd, so that a temporary
/// session need not read every kept one's record. When its half is used up, a uid is shared.
Result<uid_t> reserve_uid(const sys::IdSet& uids, const sys::Fd& reservations,
                          const KeptUsers& kept_users) {
  const std::uint64_t parity = kept_users || uids.size() == 1 ? 0 : 1;
  const std::uint64_t places = (uids.size() + 1 - parity) / 2;
  // A random start makes it unlikely that two homes choose the same.
  const std::uint64_t start = TRY(sys::random_number()) % places;
  const auto candidate = [&](std::uint64_t step) {
    return uids.at((start + step) % places * 2 + parity);
  };
  std::set<uid_t> kept;
  for (std::uint64_t step = 0; step < places; ++step) {
    const uid_t uid = candidate(step);
    if (kept.contains(uid) || !TRY(set_reservation(reservations, uid, F_WRLCK))) continue;
    // A new session holds its lock until its record can be seen, so the records are read second.
    if (kept_users) kept = TRY(kept_users());
    if (!kept.contains(uid)) return uid;
    TRY(set_reservation(reservations, uid, F_UNLCK));
  }
  return candidate(0);
}

}  // namespace

Result<ChosenUser> choose_user(const Home& home, const KeptUsers& kept_users) {
  const sys::UserNamespace space = TRY(sys::UserNamespace::current());
  if (geteuid() != 0) return ChosenUser{TRY(the_caller(space))};
  if (has_unassigned_range(space)) {
    TRY(check_groups_can_go());
    // Among so many, a random choice is as good as a reservation.
    const uid_t id =
        sys::kUnassignedIds.first +
        TRY(sys::random_number()) % (sys::kUnassignedIds.end - sys::kUnassignedIds.first);
    return ChosenUser{{id, id}};
  }
  const sys::SpareIds spare = TRY(sys::SpareIds::of(space));
  if (spare.uids.size() == 0 || spare.gids.size() == 0) return ChosenUser{TRY(the_caller(space))};
  TRY(check_groups_can_go());
  sys::Fd file = TRY(TRY(sys::Dir::open(home.path())).open_file(kReservations, O_RDWR | O_CREAT));
  const uid_t uid = TRY(reserve_uid(spare.uids, file, kept_users));
  const gid_t gid = spare.gids.contains(uid) ? uid : spare.gids.at(uid % spare.gids.size());
  return ChosenUser{{uid, gid}, std::move(file)};
}

Result<sys::Owner> resume_user(const sys::UserNamespace& space, const std::string& id,
                               sys::Owner stored) {
  if (geteuid() != 0 || stored.uid == 0) return the_caller(space);
  if (space.has(stored)) return check_groups_can_go().map([&] { return stored; });
  return sys::fail(ErrorCode::HostNotReady,
                   "the session " + sys::quoted(id) + " belongs to uid " +
                       std::to_string(stored.uid) + " and gid " + std::to_string(stored.gid) +
                       ", which this user namespace does not map",
                   "Where it was made, run `hutch session export " + id +
                       " FILE`. Then run `hutch session import NEW_ID FILE` here. It can be "
                       "deleted only there.");
}

}  // namespace hutch::session
