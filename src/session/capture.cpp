#include "session/capture.hpp"

#include <algorithm>

#include "session/own_files.hpp"

namespace hutch::session {
namespace {

constexpr const char* kSavedDir = "/var/tmp/hutch-output";
constexpr std::size_t kMaxSavedFiles = 8;

}  // namespace

void Tail::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t at = end_ % limit_;
    const std::string_view piece = bytes.substr(0, limit_ - at);
    ring_.replace(at, piece.size(), piece);
    end_ += piece.size();
    bytes.remove_prefix(piece.size());
  }
}

void Tail::halve() {
  const std::string last = from(end_ - ring_.size() / 2);
  limit_ = last.size();
  end_ -= last.size();
  std::string(limit_, '\0').swap(ring_);
  append(last);
}

std::string Tail::from(std::uint64_t offset) const {
  offset = std::clamp<std::uint64_t>(offset, end_ - ring_.size(), end_);
  std::string text = ring_.substr(offset % limit_, end_ - offset);
  return text.append(ring_, 0, end_ - offset - text.size());
}

void Capture::append(std::string_view bytes) {
  const bool overflows = !truncated() && head_.size() + tail_.end() + bytes.size() > limit_;
  // The command's result does not depend on this copy, so a failure only ends the copy.
  if (overflows && files_ != nullptr && !begin_saving()) saved_ = {};
  if (saved_ && !save(bytes)) saved_ = {};
  const std::string_view for_head = bytes.substr(0, head_limit_ - head_.size());
  head_ += for_head;
  tail_.append(bytes.substr(for_head.size()));
}

Result<> Capture::begin_saving() {
  const std::string path = next_in(*files_, kSavedDir, kMaxSavedFiles - 1) + suffix_;
  saved_ = TRY(files_->create(path));
  saved_path_ = path;
  return save(text());
}

Result<> Capture::save(std::string_view bytes) {
  bytes = bytes.substr(0, kMaxSaved - saved_size_);
  TRY(saved_(bytes));
  saved_size_ += bytes.size();
  if (saved_size_ == kMaxSaved) saved_ = {};
  return {};
}

}  // namespace hutch::session
