#include "session/size_check.hpp"

#include "policy/units.hpp"

namespace hutch::session {
namespace {

/// How many more bytes a volume under the watchdog may take.
Result<std::uint64_t> room_under(const Store& store, std::uint64_t cap) {
  const tree::Space used = TRY(store.used_in(TRY(store.volume())));
  if (used.bytes > cap || used.inodes > disk::inodes_for(cap))
    return sys::fail_errno("write past", "limits.disk", EDQUOT);
  return cap - used.bytes;
}

}  // namespace

Result<isolation::SizeCheck> size_check_of(Store& store) {
  const Limits limits = TRY(store.rules())->policy().limits;
  const bool is_watched = limits.disk && limits.disk_enforcement == DiskEnforcement::Watchdog;
  const std::uint64_t room = is_watched ? TRY(room_under(store, *limits.disk)) : UINT64_MAX;
  isolation::SizeCheck check{[room, largest = limits.file_size](std::uint64_t total) -> Result<> {
    if (total > room) return sys::fail_errno("write past", "limits.disk", EDQUOT);
    if (total > largest)
      return sys::fail_errno("write past limits.file_size, which is", policy::format_size(largest),
                             EFBIG);
    return {};
  }};
  if (!is_watched) return check;
  // Other writes may have taken the room meanwhile.
  check.when_whole = [&store, cap = *limits.disk](std::uint64_t total) -> Result<sys::Fd> {
    sys::Fd lock = TRY(store.take_turn("room.lock"));
    if (total > TRY(room_under(store, cap)))
      return sys::fail_errno("write past", "limits.disk", EDQUOT);
    return lock;
  };
  return check;
}

Result<isolation::SizeCheck> size_check_for_many(Store& store) {
  isolation::SizeCheck check = TRY(size_check_of(store));
  if (!check.when_whole) return check;
  // Measuring again at each 64th of the cap shows other writers, at a cost that stays linear.
  const std::uint64_t step = TRY(store.rules())->policy().limits.disk.value_or(0) / 64;
  check.when_whole = [measure = std::move(check.when_whole), step, unmeasured = std::uint64_t{0}](
                         std::uint64_t total) mutable -> Result<sys::Fd> {
    constexpr std::uint64_t kBlock = 4096;
    unmeasured += total + kBlock;
    if (unmeasured < step) return sys::Fd();
    unmeasured = 0;
    return measure(total);
  };
  return check;
}

Result<> Expansion::add(std::uint64_t bytes) {
  total_ += bytes;
  if (total_ <= most_) return {};
  return sys::fail(ErrorCode::TooLarge,
                   "holes and hard links would add more than limits.file_size (" +
                       policy::format_size(most_) + ") to the folder",
                   "Take it in parts, or as an archive made by `tar --sparse`.");
}

}  // namespace hutch::session
