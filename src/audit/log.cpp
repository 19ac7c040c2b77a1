#include "audit/log.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "audit/encode.hpp"
#include "audit/overflow.hpp"
#include "audit/snapshot.hpp"

namespace hutch::audit {
namespace {

/// One append, made while the log's lock is held.
class Writer {
 public:
  Writer(const sys::Dir& dir, std::uint64_t limit, const Share& share, Appender main, Ledger ledger)
      : dir_(dir),
        limit_(limit),
        share_(share),
        main_(std::move(main)),
        ledger_(std::move(ledger)) {}

  [[nodiscard]] bool main_has_room(const std::string& members) {
    const std::uint64_t size = members.size() + kFrameSize;
    // The second test matters for a log that was written under a higher limit, or under none.
    return ledger_.bytes_of(share_.kind) + size <= limit_ / kParts * share_.main_parts &&
           main_.size() + size <= main_capacity(limit_);
  }

  /// A blocked attempt says little without its command, so it takes along a copy of a start that
  /// could be rotated away.
  Result<> attach_start(const CommandEnded& ended, std::string& members) {
    if (ledger_.last_overflowed < ended.started) return {};
    const Overflow commands(dir_, share_of(CommandStarted{}), main_, ledger_);
    const std::optional<std::string> start = TRY(commands.find(ended.started));
    if (!start) return {};
    std::string longer = members + R"(,"start":)" + *start;
    if (longer.size() + kFrameSize <= kMaxLine && main_has_room(longer))
      members = std::move(longer);
    return {};
  }

  Result<std::uint64_t> append_to_main(const std::string& members) {
    const std::uint64_t last = main_.last().sequence;
    const std::uint64_t sequence = std::max(last, ledger_.last_overflowed) + 1;
    const std::uint64_t size_before = main_.size();
    TRY(main_.append(sequence == last + 1 ? Format::Consecutive : Format::Spread, sequence,
                     members));
    ledger_.bytes_of(share_.kind) += main_.size() - size_before;
    TRY(ledger_.save());
    return sequence;
  }

  Result<std::uint64_t> append_to_overflow(const std::string& members, std::uint64_t capacity) {
    return Overflow(dir_, share_, main_, ledger_).append(members, capacity);
  }

 private:
  const sys::Dir& dir_;
  std::uint64_t limit_;
  const Share& share_;
  Appender main_;
  Ledger ledger_;
};

}  // namespace

Result<std::uint64_t> append(const sys::Dir& session_dir, std::uint64_t limit, const Event& event,
                             std::span<const std::string> secrets) {
  const Share& share = share_of(event);
  const std::uint64_t capacity = limit / kParts * share.overflow_parts;
  std::string members =
      encode(event, secrets, capacity - std::min(capacity, Overflow::kRotationSize + kFrameSize));

  // It is opened each time, because threads and forks would share a kept description and its lock.
  const sys::Fd file = TRY(session_dir.open_file(kLogFile, O_RDWR | O_APPEND | O_CREAT));
  const std::string path = session_dir.path_of(kLogFile);
  const sys::FileLock lock = TRY(lock_log(file, LOCK_EX, path));
  Appender main = TRY(Appender::open(session_dir, file, kLogFile, kHeadFile));
  Writer writer(session_dir, limit, share, std::move(main), TRY(Ledger::open(session_dir)));
  const auto* ended = std::get_if<CommandEnded>(&event);
  if (ended != nullptr && share.kind == Kind::Blocked) TRY(writer.attach_start(*ended, members));
  if (writer.main_has_room(members)) return writer.append_to_main(members);

  // The main file's time is the session's time of last use.
  TRY(sys::check(futimens(file.get(), nullptr), "set the time of", path));
  return writer.append_to_overflow(members, capacity);
}

Result<> create(const sys::Dir& session_dir) {
  for (const char* name : {kLogFile, kHeadFile, kLedgerFile})
    TRY(session_dir.create_file(name, {}));
  return {};
}

Result<bool> fits_within(const sys::Dir& session_dir, std::uint64_t limit) {
  const Snapshot log = TRY(Snapshot::take(session_dir));
  return log.main.size <= main_capacity(limit) &&
         std::ranges::all_of(log.overflows, [&](const Snapshot::OverflowFiles& files) {
           return std::max(files.old.size, files.current.size) <=
                  limit / kParts * files.share->overflow_parts;
         });
}

}  // namespace hutch::audit
