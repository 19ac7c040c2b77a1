#include "service/report/reader.hpp"

#include <fcntl.h>

#include "audit/chain.hpp"
#include "audit/format.hpp"
#include "base/sys/lock.hpp"

namespace hutch::report {

std::vector<Json> denials_in(const Json& record) {
  const Json& blocked = json::member(record, "blocked");
  return blocked.is_array() ? std::vector<Json>(blocked.begin(), blocked.end())
                            : std::vector<Json>();
}

bool Filter::passes(const Json& record) const {
  if (json::count(record, "seq") <= after || json::text(record, "time") < since) return false;
  if (!only_blocked && layer.empty()) return true;
  if (json::member(record, "allowed") == false) return layer.empty() || layer == "network";
  return std::ranges::any_of(denials_in(record), [&](const Json& denial) {
    return layer.empty() || json::text(denial, "layer") == layer;
  });
}

Result<Reader> Reader::open(const std::string& directory) {
  const sys::Dir dir = TRY(sys::Dir::open(directory));
  Result<sys::Fd> file = dir.open_file(audit::kLogFile, O_RDONLY);
  // A temporary session has no log until something has happened in it.
  if (!file && file.error().system_error == ENOENT) file = sys::Fd::open("/dev/null", O_RDONLY);
  return Reader(TRY(std::move(file)), dir.path_of(audit::kLogFile));
}

Result<std::optional<Json>> Reader::next() {
  while (const std::optional<audit::Line> line = TRY(lines_.next(UINT64_MAX))) {
    if (!line->terminated) continue;
    Result<Json> record = json::parse(line->text);
    if (!record || !json::member(*record, "seq").is_number()) continue;
    if (json::count(*record, "v") > audit::kFormatVersion) {
      return sys::fail(ErrorCode::SessionDamaged, "the audit log has a newer format",
                       "It takes a newer hutch.");
    }
    return *std::move(record);
  }
  return std::nullopt;
}

Result<Verdict> check_chain(const std::string& directory) {
  const sys::Dir dir = TRY(sys::Dir::open(directory));
  const Result<sys::Fd> file = dir.open_file(audit::kLogFile, O_RDONLY);
  if (!file) return Verdict{.problem = file.error().message};
  std::uint64_t size = 0;
  std::optional<audit::Head> head;
  {
    const sys::FileLock lock = TRY(sys::FileLock::take(*file, LOCK_SH, dir.path()));
    size = TRY(file->status()).st_size;
    if (const auto head_file = dir.open_file(audit::kHeadFile, O_RDONLY))
      head = audit::Head::read(*head_file);
  }

  Verdict verdict;
  const auto broken = [&](const audit::Line& line, const std::string& why) {
    verdict.problem = "line " + std::to_string(line.number) + ": " + why;
    return verdict;
  };
  audit::Link link;
  std::uint64_t torn = 0;
  audit::Lines lines(file->get(), dir.path_of(audit::kLogFile));
  while (const std::optional<audit::Line> line = TRY(lines.next(size))) {
    const std::optional<audit::Sealed> record = audit::Sealed::from(line->text);
    if (!record && !audit::is_torn(*line, link)) return broken(*line, "it is not a record");
    if (!record) {
      ++torn;
      ++verdict.torn;
      continue;
    }
    if (record->link.sequence != link.sequence + 1) {
      return broken(*line,
                    "record " + std::to_string(link.sequence + 1) + " is missing or out of place");
    }
    const bool is_head = head && head->link.sequence == record->link.sequence;
    if (!record->follows(link) || (is_head && head->link != record->link))
      return broken(*line, "the record was changed");
    if (record->torn != std::exchange(torn, 0))
      return broken(*line, "a line before it was added or removed");
    link = record->link;
    ++verdict.records;
  }
  verdict.head = link.hash;
  // After a power failure, the last record may be torn although the head has it.
  if (!head) {
    verdict.problem = std::string(audit::kHeadFile) + " is missing or damaged";
  } else if (head->link.sequence > link.sequence + std::min<std::uint64_t>(torn, 1)) {
    verdict.problem = "the records after " + std::to_string(link.sequence) + " were removed";
  }
  return verdict;
}

}  // namespace hutch::report
