#include "session/size_check.hpp"

#include "policy/units.hpp"

namespace hutch::session {
namespace {

constexpr std::uint64_t kBlock = 4096;

/// No more than this part of the cap is written at once without a measurement.
constexpr std::uint64_t kUnmeasuredPart = 64;

enum class Age : std::uint8_t { Recent, Current };

sys::Failure over_cap() { return sys::fail_errno("write past", "limits.disk", EDQUOT); }

/// How many more bytes a volume under the watchdog may take, once it has `added` too. Measuring
/// for each of many small files would take quadratic time. So they are added to the watchdog's
/// recent measurement, and only a current one can refuse them.
Result<std::uint64_t> room_under(Store& store, std::uint64_t cap, tree::Space added, Age age) {
  Store::Measurement& last = store.last_measurement();
  const std::scoped_lock lock(last.mutex);
  const sys::Instant started = sys::Clock::now();
  const auto sum_with = [&](const tree::Space& used) {
    return tree::Space{used.bytes + added.bytes, used.inodes + added.inodes};
  };
  // The watchdog also counts a workspace of the caller's own, so that measurement is another one.
  const bool is_shared = store.workspace().empty();
  if (is_shared && age == Age::Recent && started < last.next && last.space &&
      added.bytes <= cap / kUnmeasuredPart) {
    tree::Space sum = sum_with(*last.space);
    if (added.inodes > 0) sum.bytes += kBlock;
    if (sum.bytes <= cap && sum.inodes <= disk::inodes_for(cap)) {
      last.space = sum;
      return cap - sum.bytes;
    }
  }
  const tree::Space used = TRY(store.used_in(TRY(store.volume())));
  const tree::Space sum = sum_with(used);
  const bool fits = sum.bytes <= cap && used.inodes <= disk::inodes_for(cap);
  if (is_shared) {
    last.space = fits ? sum : used;
    last.next = sys::Clock::now() + 3 * sys::since(started);
  }
  if (!fits) return over_cap();
  return cap - sum.bytes;
}

Result<isolation::SizeCheck> size_check(Store& store, Age age) {
  const Limits limits = TRY(store.rules())->policy().limits;
  const auto within_file_size = [largest = limits.file_size](std::uint64_t total) -> Result<> {
    if (total <= largest) return {};
    return sys::fail_errno("write past limits.file_size, which is", policy::format_size(largest),
                           EFBIG);
  };
  if (!limits.disk || limits.disk_enforcement != DiskEnforcement::Watchdog)
    return isolation::SizeCheck{within_file_size};
  const std::uint64_t cap = *limits.disk;
  const std::uint64_t at_first = TRY(room_under(store, cap, {}, age));
  return isolation::SizeCheck{
      [&store, cap, within_file_size, room = at_first](std::uint64_t total) mutable -> Result<> {
        if (total > room) room = TRY(room_under(store, cap, {}, Age::Current));
        return total > room ? over_cap() : within_file_size(total);
      },
      // Other writes may have taken the room meanwhile.
      [&store, cap, age](std::uint64_t total) -> Result<sys::Fd> {
        sys::Fd lock = TRY(store.take_turn("room.lock"));
        TRY(room_under(store, cap, {total, 1}, age));
        return lock;
      }};
}

}  // namespace

Result<isolation::SizeCheck> size_check_of(Store& store) { return size_check(store, Age::Recent); }

Result<isolation::SizeCheck> size_check_for_many(Store& store) {
  isolation::SizeCheck check = TRY(size_check(store, Age::Current));
  if (!check.when_whole) return check;
  // Measuring again at each 64th of the cap shows other writers, at a cost that stays linear.
  const std::uint64_t step = TRY(store.rules())->policy().limits.disk.value_or(0) / kUnmeasuredPart;
  check.when_whole = [measure = std::move(check.when_whole), step, unmeasured = std::uint64_t{0}](
                         std::uint64_t total) mutable -> Result<sys::Fd> {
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
