#include "service/report/reader.hpp"

#include <algorithm>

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

Result<Reader> Reader::open(const std::string& directory, std::uint64_t after) {
  return Reader(TRY(sys::Dir::open(directory)), after);
}

Result<Reader> Reader::open(const Session& session, std::uint64_t after) {
  Reader reader = TRY(unless_deleted(session, open(session.directory(), after)));
  reader.session_ = session;
  return reader;
}

Result<> Reader::add_source(audit::File file) {
  const std::uint64_t start = TRY(file.offset_before(last_ + 1));
  audit::Lines lines(file.fd.get(), file.path, start);
  sources_.push_back({std::move(file), std::move(lines), last_});
  return {};
}

// The files are read only as far as they reached at one moment. Otherwise a record could be
// appended to one file after a later record had been taken from another.
Result<> Reader::take_snapshot() {
  audit::Snapshot log = TRY(audit::Snapshot::take(dir_));
  // A temporary session has no log until something has happened in it.
  if (!log.main.fd) return {};
  const std::uint64_t main_size = log.main.size;
  if (sources_.empty()) TRY(add_source(std::move(log.main)));
  sources_.erase(sources_.begin() + 1, sources_.end());
  sources_.front().file.size = main_size;
  for (audit::Snapshot::OverflowFiles& files : log.overflows) {
    const bool has_nothing_new = files.head && files.head->link.sequence <= last_ &&
                                 files.head->log_size == files.current.size;
    if (has_nothing_new) continue;
    if (files.old.fd) TRY(add_source(std::move(files.old)));
    if (files.current.fd) TRY(add_source(std::move(files.current)));
  }
  return {};
}

Result<> Reader::Source::fill() {
  while (!pending) {
    const std::optional<audit::Line> line = TRY(lines.next(file.size));
    if (!line) break;
    if (!line->terminated) continue;
    Result<Json> record = json::parse(line->text);
    if (!record || !json::member(*record, "seq").is_number()) continue;
    if (json::count(*record, "v") > static_cast<std::uint64_t>(audit::kNewestFormat)) {
      return sys::fail(ErrorCode::SessionDamaged, "the audit log has a newer format",
                       "Read it with the release of hutch that wrote it, or a later one.");
    }
    sequence = json::count(*record, "seq");
    if (sequence > after) pending = *std::move(record);
  }
  return {};
}

Result<std::optional<Json>> Reader::next() {
  Result<std::optional<Json>> record = read_next();
  if (!session_ || (record && *record)) return record;
  return unless_deleted(*session_, std::move(record));
}

Result<std::optional<Json>> Reader::read_next() {
  if (at_end_) TRY(take_snapshot());
  Source* earliest = nullptr;
  for (Source& source : sources_) {
    TRY(source.fill());
    if (source.pending && (earliest == nullptr || source.sequence < earliest->sequence))
      earliest = &source;
  }
  at_end_ = earliest == nullptr;
  if (at_end_) return std::nullopt;
  last_ = std::max(last_, earliest->sequence);
  return std::exchange(earliest->pending, std::nullopt);
}

Result<Verdict> check_chain(const Session& session) {
  return unless_deleted(session, sys::Dir::open(session.directory()).and_then(audit::check));
}

}  // namespace hutch::report
