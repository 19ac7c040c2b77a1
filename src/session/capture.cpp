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

void SettledTail::append(std::string_view bytes) {
  constexpr std::size_t kLongestBar = 16 << 10;
  while (!bytes.empty()) {
    if (line_.ends_with('\r') && bytes[0] != '\n' && bytes[0] != '\r') line_ = "\r";
    const auto* end = std::ranges::find_if(bytes, [](char c) { return c == '\r' || c == '\n'; });
    const std::string_view piece = bytes.substr(0, end - bytes.begin() + 1);
    line_ += piece;
    bytes.remove_prefix(piece.size());
    if (!line_.ends_with('\n') && line_.size() <= kLongestBar) continue;
    tail_.append(line_);
    line_.clear();
  }
}

std::string SettledTail::text() const {
  Tail whole = tail_;
  whole.append(line_);
  return whole.from(0);
}

std::string Capture::text() const {
  return head_ + (settled_ && truncated() ? settled_->text() : tail_.from(0));
}

void Capture::append(std::string_view bytes) {
  const bool overflows = !truncated() && head_.size() + tail_.end() + bytes.size() > limit_;
  // The command's result does not depend on this copy, so a failure only ends the copy.
  if (overflows && files_ != nullptr && !begin_saving()) saved_ = {};
  if (saved_ && !save(bytes)) saved_ = {};
  const std::string_view for_head = bytes.substr(0, head_limit_ - head_.size());
  head_ += for_head;
  bytes.remove_prefix(for_head.size());
  if (!is_binary_ && (settled_ || bytes.find('\r') != std::string_view::npos)) {
    if (!settled_) settled_.emplace(tail_);
    settled_->append(bytes);
    is_binary_ = bytes.find('\0') != std::string_view::npos;
    if (is_binary_) settled_.reset();
  }
  tail_.append(bytes);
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
