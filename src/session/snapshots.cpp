// Taking, listing, removing and restoring snapshots.

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "base/sys/clock.hpp"
#include "base/sys/lock.hpp"
#include "base/sys/text.hpp"
#include "policy/units.hpp"
#include "session/history.hpp"
#include "session/state.hpp"

namespace hutch {
namespace {

using session::kSnapshots;
using session::open_snapshot;

constexpr const char* kSnapshotDraft = "copy";
constexpr std::size_t kMaxSnapshots = 64;

/// A session takes one snapshot at a time, so that two cannot both count on the same room.
Result<sys::FileLock> wait_for_snapshot_turn(const session::Store& store, const sys::Dir& all) {
  const sys::Instant deadline = sys::Clock::now() + std::chrono::minutes(10);
  while (sys::Clock::now() < deadline) {
    Result<sys::FileLock> lock = sys::FileLock::take(all.fd(), LOCK_EX | LOCK_NB, all.path());
    if (lock || lock.error().system_error != EWOULDBLOCK) return lock;
    TRY(store.check_exists());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return sys::fail(ErrorCode::SessionBusy,
                   "other snapshots have kept this one waiting for 10 minutes",
                   "Try again when they have finished.");
}

/// One attempt to store a snapshot. The caller has the turn.
class NewSnapshot {
 public:
  NewSnapshot(session::Store& store, const sys::Dir& all, const std::string& name)
      : store_(store), all_(all), name_(name) {}

  Result<> take() {
    if (TRY(all_.entries()).size() >= kMaxSnapshots && !all_.status(name_)) {
      return sys::fail(ErrorCode::TooLarge, "the session has 64 snapshots already",
                       "Reuse a name, or remove one.");
    }
    const session::Scratch scratch = TRY(session::Scratch::make(store_.home()));
    const sys::Dir draft = TRY(scratch.dir().make_and_open_dir(kSnapshotDraft));
    const tree::Space copied = TRY(copy_into(draft));
    TRY(sys::check(syncfs(draft.fd().get()), "write", draft.path()));
    TRY(check_restorable(draft, copied));
    TRY(check_room(draft));
    TRY(store_.record(audit::SessionEvent{audit::SessionEvent::Action::Snapshot, name_}));
    TRY(session::swap_in(scratch.dir(), kSnapshotDraft, all_, name_));
    return store_.check_exists();
  }

 private:
  /// They are read each time, because `tighten` does not wait for a snapshot.
  Result<Limits> limits() { return TRY(store_.rules())->policy().limits; }

  /// What `limit` leaves for this snapshot. The one that it replaces does not count.
  Result<std::uint64_t> room_under(std::uint64_t limit) {
    if (!others_) {
      std::uint64_t bytes = 0;
      for (const sys::Dir::Entry& entry : TRY(all_.entries())) {
        if (entry.name != name_) bytes += TRY(store_.measure(TRY(all_.open_dir(entry.name)))).bytes;
      }
      others_ = bytes;
    }
    return limit - std::min(limit, *others_);
  }

  [[nodiscard]] Error no_room(std::uint64_t limit) const {
    return {ErrorCode::NoSpace,
            "the snapshot does not fit in limits.snapshots (" + policy::format_size(limit) +
                "), of which other snapshots take " + policy::approximate_size(others_.value_or(0)),
            "Remove a snapshot, reuse the name of one, or remove some of the session's files."};
  }

  Result<tree::Space> copy_into(const sys::Dir& draft) {
    const Limits now = TRY(limits());
    const disk::Volume volume = TRY(store_.volume());
    tree::Bounds bounds = TRY(session::bounds_for_live(store_, now, volume.root()));
    if (now.snapshots) {
      if (const std::uint64_t room = TRY(room_under(*now.snapshots)); room < bounds.most.bytes) {
        bounds.most.bytes = room;
        bounds.excess = no_room(*now.snapshots);
      }
    }
    return session::copy_parts(store_, volume.root(), draft, store_.user(), bounds);
  }

  /// What a filesystem needs for directories and extents cannot be known exactly beforehand. So a
  /// snapshot that comes near `limits.disk` is restored once, to a volume that is thrown away.
  Result<> check_restorable(const sys::Dir& draft, tree::Space copied) {
    const Limits now = TRY(limits());
    if (!now.disk) return {};
    const tree::Bounds bounds = session::bounds_within(store_, now);
    const std::uint64_t bytes = std::max(copied.bytes, TRY(store_.measure(draft)).bytes);
    constexpr tree::Space kMargin{1 << 20, 64};
    if (bytes + bytes / 16 + kMargin.bytes <= bounds.most.bytes &&
        copied.inodes + kMargin.inodes <= bounds.most.inodes) {
      return {};
    }
    const session::Scratch trial = TRY(session::Scratch::make(store_.home()));
    bool has_volume = false;
    const Result<disk::Volume> restored =
        store_.make_volume(trial.dir(), now, [&](const sys::Dir& root, sys::Owner user) {
          has_volume = true;
          return session::copy_of(store_, draft, bounds)(root, user);
        });
    // With no prepared volume to spare for the trial, the measurement has to do.
    if (restored || (!has_volume && bytes <= bounds.most.bytes)) return {};
    return sys::Failure(restored.error().code == ErrorCode::NoSpace ? bounds.excess
                                                                    : restored.error());
  }

  Result<> check_room(const sys::Dir& draft) {
    const std::optional<std::uint64_t> limit = TRY(limits()).snapshots;
    if (!limit) return {};
    const std::uint64_t room = TRY(room_under(*limit));
    if (TRY(store_.measure(draft)).bytes > room) return sys::Failure(no_room(*limit));
    return {};
  }

  session::Store& store_;
  const sys::Dir& all_;
  const std::string& name_;
  std::optional<std::uint64_t> others_;  ///< The bytes that the other snapshots take.
};

}  // namespace

Result<> Session::snapshot(const std::string& name) {
  TRY(session::check_name("snapshot name", name));
  session::Store& store = state_->store();
  return session::with_files_locked(store, LOCK_SH, [&]() -> Result<> {
    TRY(store.dir().make_dir_if_missing(kSnapshots));
    const sys::Dir all = TRY(store.dir().open_dir(kSnapshots));
    const sys::FileLock turn = TRY(wait_for_snapshot_turn(store, all));
    return NewSnapshot(store, all, name).take();
  });
}

Result<std::vector<std::string>> Session::snapshots() const {
  const session::Store& store = state_->store();
  Result<std::vector<sys::Dir::Entry>> entries =
      store.dir().open_dir(kSnapshots).and_then([](const sys::Dir& all) { return all.entries(); });
  TRY(store.check_exists());
  std::vector<std::string> names;
  if (!entries && entries.error().system_error == ENOENT) return names;
  for (sys::Dir::Entry& entry : TRY(std::move(entries))) names.push_back(std::move(entry.name));
  std::ranges::sort(names);
  return names;
}

Result<> Session::remove_snapshot(const std::string& name) {
  const session::Store& store = state_->store();
  return session::with_files_locked(store, LOCK_SH, [&]() -> Result<> {
    TRY(open_snapshot(store, name));
    const sys::Dir all = TRY(store.dir().open_dir(kSnapshots));
    const sys::FileLock turn = TRY(wait_for_snapshot_turn(store, all));
    return TRY(session::Scratch::seize(store.home(), all, name)).remove();
  });
}

Result<> Session::restore(const std::string& name) {
  session::Store& store = state_->store();
  return session::with_files_locked(store, LOCK_EX, [&]() -> Result<> {
    const sys::Dir snapshot = TRY(open_snapshot(store, name));
    const session::Scratch scratch = TRY(session::Scratch::make(store.home()));
    const Limits limits = TRY(policy()).limits;
    TRY(store.make_volume(
        scratch.dir(), limits,
        session::copy_of(store, snapshot, session::bounds_within(store, limits))));
    return state_->while_stopped([&]() -> Result<> {
      TRY(store.record(audit::SessionEvent{audit::SessionEvent::Action::Restore, name}));
      TRY(session::swap_in(scratch.dir(), session::kData, store.dir(), session::kData));
      return store.check_exists();
    });
  });
}

}  // namespace hutch
