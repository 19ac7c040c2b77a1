#include "session/watchdog.hpp"

namespace hutch::session {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{50};

}  // namespace

Watchdog::Watchdog(Store& store, const Limits& limits) : store_(store) {
  if (!limits.disk || limits.disk_enforcement != DiskEnforcement::Watchdog) return;
  at_start_ = look(true).value_or(tree::Space());
}

Result<tree::Space> Watchdog::look(bool current) {
  Store::Measurement& last = store_.last_measurement();
  const std::scoped_lock lock(last.mutex);
  if (const sys::Instant started = sys::Clock::now(); current || started >= last.next) {
    last.space = measure();
    // On a large tree it takes no more than a quarter of a core.
    last.next =
        sys::Clock::now() + std::max<sys::Clock::duration>(kWatchInterval, 3 * sys::since(started));
  }
  next_ = last.next;
  return last.space;
}

bool Watchdog::finds_excess(bool current) {
  if (next_ == sys::kNever) return false;
  return exceeds(look(current), at_start_);
}

bool Watchdog::start_again() {
  const Result<tree::Space> space = look(false);
  at_start_ = space.value_or(tree::Space());
  return !exceeds(space, {});
}

bool Watchdog::exceeds(const Result<tree::Space>& space, tree::Space excused) const {
  // Read each time, as the cap may have been lowered.
  const auto rules = store_.rules();
  // A tree that cannot be measured may be hiding anything.
  if (!space || !rules) return true;
  const std::uint64_t cap = (*rules)->policy().limits.disk.value_or(0);
  return space->bytes > std::max(cap, excused.bytes) ||
         space->inodes > std::max(disk::inodes_for(cap), excused.inodes);
}

Result<tree::Space> Watchdog::measure() const {
  tree::Space space = TRY(store_.used_in(TRY(store_.volume())));
  if (store_.workspace().empty()) return space;
  const tree::Space own = TRY(store_.measure(TRY(sys::Dir::open(store_.workspace()))));
  return tree::Space{space.bytes + own.bytes, space.inodes + own.inodes};
}

sys::Instant StandingWatchdog::deadline() const {
  return std::max(watchdog_.deadline(), looked_ + std::chrono::seconds(1));
}

bool StandingWatchdog::finds_defiance() {
  if (sys::Clock::now() < deadline()) return false;
  looked_ = sys::Clock::now();
  if (state_ != State::Excusing && watchdog_.finds_excess(false))
    return std::exchange(state_, State::Excusing) == State::Over;
  state_ = watchdog_.start_again() ? State::Within : State::Over;
  return false;
}

}  // namespace hutch::session
