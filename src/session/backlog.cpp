#include "session/backlog.hpp"

#include "base/sys/error.hpp"

namespace hutch::session {

void Backlog::append(Stream stream, std::string_view bytes) {
  const auto index = static_cast<std::size_t>(stream);
  ends_[index] += bytes.size();
  if (has_readers()) unread_[index] += bytes;
}

Result<> Backlog::move_reader(const JobQuery& query, sys::Instant leaves) {
  if (query.reader.empty()) return {};
  if (query.reader.size() > 64)
    return sys::fail(ErrorCode::InvalidArgument, "a reader's name can have up to 64 bytes");
  if (query.out_from > ends_[0] && query.err_from > ends_[1]) {
    readers_.erase(query.reader);
  } else if (readers_.size() < kMaxReaders || readers_.contains(query.reader)) {
    readers_[query.reader] = {{query.out_from, query.err_from}, leaves + kLongestAbsence};
  } else {
    return sys::fail(ErrorCode::SessionBusy, "the job has 16 named readers already");
  }
  drop_what_was_read();
  return {};
}

void Backlog::expire(sys::Instant now) {
  if (std::erase_if(readers_, [&](const auto& entry) { return entry.second.expiry <= now; }) > 0)
    drop_what_was_read();
}

sys::Instant Backlog::next_expiry() const {
  sys::Instant first = sys::kNever;
  for (const auto& [name, reader] : readers_) first = std::min(first, reader.expiry);
  return first;
}

std::optional<std::string> Backlog::from(Stream stream, std::uint64_t offset) const {
  const auto index = static_cast<std::size_t>(stream);
  const std::uint64_t wanted = ends_[index] - std::min(offset, ends_[index]);
  if (wanted > unread_[index].size()) return std::nullopt;
  return unread_[index].substr(unread_[index].size() - wanted);
}

void Backlog::drop_what_was_read() {
  for (const std::size_t index : {0, 1}) {
    std::uint64_t first = ends_[index];
    for (const auto& [name, reader] : readers_) first = std::min(first, reader.offsets[index]);
    std::string& unread = unread_[index];
    const std::uint64_t wanted = ends_[index] - first;
    if (wanted < unread.size()) unread.substr(unread.size() - wanted).swap(unread);
  }
}

}  // namespace hutch::session
