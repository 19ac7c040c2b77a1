#include "audit/check.hpp"

#include <algorithm>
#include <map>

#include "audit/overflow.hpp"
#include "audit/snapshot.hpp"

namespace hutch::audit {
namespace {

/// Each of its checks returns false once it has found a problem.
class Checker {
 public:
  Result<Verdict> check(const Snapshot& log) && {
    if (!log.main.fd) return Verdict{.problem = log.main.path + " is missing"};
    Chain main{log.head};
    if (!TRY(check_file(log.main, main))) return verdict_;
    verdict_.head = main.link.hash;
    if (!check_end(main, kLogFile, kHeadFile)) return verdict_;
    for (const Snapshot::OverflowFiles& files : log.overflows) {
      if (!TRY(check_overflow(files))) break;
    }
    return verdict_;
  }

 private:
  /// How far one chain has been followed.
  struct Chain {
    std::optional<Head> head;
    const Snapshot::OverflowFiles* overflow = nullptr;
    Link link;
    std::uint64_t torn = 0;  ///< Since the last record.
  };

  Result<bool> check_overflow(const Snapshot::OverflowFiles& files) {
    const Share& share = *files.share;
    if (files.old.size == 0 && files.current.size == 0) {
      const bool expected =
          notices_.contains(share.kind) || (files.head && files.head->link != Link());
      return !expected || problem(share.current_file() + " was removed or emptied");
    }
    Chain chain{files.head, &files};
    if (!TRY(check_file(files.old, chain)) || !TRY(check_file(files.current, chain))) return false;
    return check_end(chain, share.current_file(), share.head_file());
  }

  Result<bool> check_file(const File& file, Chain& chain) {
    bool expects_rotation = chain.overflow != nullptr;
    Lines lines(file.fd.get(), file.path);
    while (const std::optional<Line> line = TRY(lines.next(file.size))) {
      std::string why = std::exchange(expects_rotation, false) ? join_file(*line, file, chain) : "";
      if (why.empty()) why = take_line(*line, chain);
      if (why.empty()) continue;
      const std::string place = chain.overflow != nullptr ? file.name + ", line " : "line ";
      return problem(place + std::to_string(line->number) + ": " + why);
    }
    return true;
  }

  /// Takes the first line of an overflow file. Returns what is wrong with it, if anything.
  std::string join_file(const Line& line, const File& file, Chain& chain) {
    const std::optional<Sealed> record = Sealed::from(line.text);
    const std::optional<Rotation> rotation = Rotation::from(line.text);
    if (!record || !rotation) return "the file's first record was removed or changed";
    chain.torn = 0;
    if (chain.link != Link()) return {};
    // This is the oldest file that is left. It must be the overflow's first, or a rotated one.
    const auto notice = notices_.find(chain.overflow->share->kind);
    const bool is_first = rotation->previous == Link().hash &&
                          (notice == notices_.end() || record->link.sequence < notice->second);
    const bool was_rotated = &file == &chain.overflow->old && rotation->earlier > 0;
    if (!is_first && !was_rotated) return "the file before it was removed";
    chain.link.hash = rotation->previous;
    verdict_.dropped += rotation->earlier;
    return {};
  }

  /// Returns what is wrong with the line, if anything.
  std::string take_line(const Line& line, Chain& chain) {
    const std::optional<Sealed> record = Sealed::from(line.text);
    if (!record && !is_torn(line, chain.link)) return "it is not a record";
    if (!record) {
      ++chain.torn;
      ++verdict_.torn;
      return {};
    }
    if (!record->is_numbered_after(chain.link))
      return "record " + std::to_string(chain.link.sequence + 1) + " is missing or out of place";
    if (!record->is_hashed_after(chain.link)) {
      return record->format == Format::Consecutive
                 ? "the record was changed"
                 : "the record was changed, or the one before it was removed";
    }
    if (chain.head && chain.head->link.sequence == record->link.sequence &&
        chain.head->link != record->link) {
      return "the record was changed";
    }
    if (record->torn != std::exchange(chain.torn, 0))
      return "a line before it was added or removed";
    if (chain.overflow == nullptr && record->format == Format::Spread) note_overflow(*record);
    chain.link = record->link;
    ++verdict_.records;
    return {};
  }

  void note_overflow(const Sealed& record) {
    for (const Share& share : kShares) {
      if (record.hashed.ends_with(overflow_notice(share)))
        notices_.emplace(share.kind, record.link.sequence);
    }
  }

  bool check_end(const Chain& chain, const std::string& name, const std::string& head_name) {
    if (!chain.head) return problem(head_name + " is missing or damaged");
    // After a power failure, the last record may be torn although the head has it.
    if (chain.head->link.sequence <= chain.link.sequence + std::min<std::uint64_t>(chain.torn, 1))
      return true;
    return problem("the records after " + std::to_string(chain.link.sequence) + " were removed" +
                   (chain.overflow != nullptr ? " from " + name : ""));
  }

  bool problem(std::string text) {
    verdict_.problem = std::move(text);
    return false;
  }

  Verdict verdict_;
  std::map<Kind, std::uint64_t> notices_;  ///< The record that announced each overflow.
};

}  // namespace

Result<Verdict> check(const sys::Dir& session_dir) {
  return Checker().check(TRY(Snapshot::take(session_dir)));
}

}  // namespace hutch::audit
