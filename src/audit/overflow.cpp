#include "audit/overflow.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "audit/snapshot.hpp"
#include "base/sys/text.hpp"

namespace hutch::audit {
namespace {

constexpr std::string_view kRotationEvent = R"(,"event":"rotation")";
constexpr std::string_view kEarlier = R"(,"earlier":)";
constexpr std::string_view kPrevious = R"(,"previous":")";

/// The text between `key` and the next `end`. A string in a record cannot imitate a key, because
/// its quotes are escaped.
std::string_view value_after(std::string_view line, std::string_view key, char end) {
  const std::size_t start = line.find(key);
  if (start == line.npos) return {};
  line.remove_prefix(start + key.size());
  return line.substr(0, line.find(end));
}

std::string kind_member(const Share& share) {
  return std::string(R"(,"kind":")").append(share.name) + '"';
}

struct Census {
  std::uint64_t earlier = 0;
  std::uint64_t own = 0;
};

Result<Census> count_records(const File& file) {
  Census census;
  Lines lines(file.fd.get(), file.path);
  while (const std::optional<Line> line = TRY(lines.next(file.size))) {
    if (!Sealed::from(line->text)) continue;
    const auto rotation = line->number == 1 ? Rotation::from(line->text) : std::nullopt;
    if (rotation) census.earlier = rotation->earlier;
    if (!rotation) ++census.own;
  }
  return census;
}

}  // namespace

std::optional<Rotation> Rotation::from(std::string_view line) {
  const auto earlier = sys::to_integer(value_after(line, kEarlier, ','));
  if (line.find(kRotationEvent) == line.npos || !earlier) return std::nullopt;
  return Rotation{*earlier, std::string(value_after(line, kPrevious, '"'))};
}

std::string overflow_notice(const Share& share) {
  return R"(,"event":"overflow")" + kind_member(share);
}

Result<std::uint64_t> Overflow::append(std::string_view members, std::uint64_t capacity) {
  Appender chain = TRY(open_current());
  if (chain.size() > 0 && chain.size() + members.size() + kFrameSize > capacity) {
    TRY(chain.save_head());
    const int dir = dir_.fd().get();
    TRY(sys::check(renameat(dir, share_.current_file().c_str(), dir, share_.old_file().c_str()),
                   "rotate", dir_.path_of(share_.current_file())));
    chain = TRY(open_current());
  }
  if (chain.size() == 0) TRY(begin_file(chain));
  return add(chain, members);
}

Result<Appender> Overflow::open_current() {
  file_ = TRY(dir_.open_file(share_.current_file(), O_RDWR | O_APPEND | O_CREAT));
  return Appender::open(dir_, file_, share_.current_file(), share_.head_file());
}

Result<> Overflow::begin_file(Appender& chain) {
  const bool is_first = chain.last().sequence == 0;
  const Census old = TRY(count_records(TRY(File::open(dir_, share_.old_file()))));
  std::string members = std::string(kRotationEvent) + kind_member(share_);
  members.append(kEarlier).append(std::to_string(old.earlier + old.own));
  members.append(R"(,"dropped":)").append(std::to_string(old.earlier));
  members.append(kPrevious).append(chain.last().hash).append("\"");
  const Result<std::uint64_t> added = add(chain, members);
  if (!added) {
    // A file must start with a whole rotation record, so a torn one is taken back.
    if (chain.size() == 0)
      TRY(sys::check(ftruncate(file_.get(), 0), "empty", share_.current_file()));
    return sys::Failure(added.error());
  }
  // With this in the main file, a check notices if the whole overflow is removed.
  return is_first ? main_.append(Format::Spread, *added + 1, overflow_notice(share_)) : Result<>();
}

Result<std::uint64_t> Overflow::add(Appender& chain, std::string_view members) {
  const std::uint64_t sequence =
      std::max({ledger_.last_overflowed, main_.last().sequence, chain.last().sequence}) + 1;
  // The number is taken first, so that a crash can skip one but cannot use one twice.
  ledger_.last_overflowed = sequence;
  TRY(ledger_.save());
  TRY(chain.append(Format::Spread, sequence, members));
  return sequence;
}

Result<std::optional<std::string>> Overflow::find(std::uint64_t sequence) const {
  for (const std::string& name : {share_.current_file(), share_.old_file()}) {
    const File file = TRY(File::open(dir_, name));
    Lines lines(file.fd.get(), file.path, TRY(file.offset_before(sequence)));
    while (const std::optional<Line> line = TRY(lines.next(file.size))) {
      const std::optional<Sealed> record = Sealed::from(line->text);
      if (!record || record->link.sequence < sequence) continue;
      const std::size_t time = record->hashed.find(R"("time":)");
      if (record->link.sequence > sequence || time == std::string_view::npos) break;
      return "{" + std::string(record->hashed.substr(time)) + "}";
    }
  }
  return std::nullopt;
}

}  // namespace hutch::audit
