#include "isolation/namespaces/capture.hpp"

#include <fcntl.h>

#include <algorithm>

#include "isolation/namespaces/identity.hpp"

namespace hutch::sandbox {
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

std::string Tail::from(std::uint64_t offset) const {
  offset = std::clamp<std::uint64_t>(offset, end_ - ring_.size(), end_);
  std::string text = ring_.substr(offset % limit_, end_ - offset);
  return text.append(ring_, 0, end_ - offset - text.size());
}

void Capture::append(std::string_view bytes) {
  const bool overflows = !truncated() && head_.size() + tail_.end() + bytes.size() > limit_;
  // The command's result does not depend on this copy, so a failure only ends the copy.
  if (overflows && files_ != nullptr && !begin_saving()) saved_.close();
  if (saved_ && !save(bytes)) saved_.close();
  const std::string_view for_head = bytes.substr(0, head_limit_ - head_.size());
  head_ += for_head;
  tail_.append(bytes.substr(for_head.size()));
}

Result<> Capture::begin_saving() {
  {
    const ActingAs acting = TRY(ActingAs::user(user_));
    const sys::Dir dir = TRY(files_->make_dirs(kSavedDir));
    std::vector<sys::Dir::Entry> older = TRY(dir.entries());
    std::ranges::sort(older, std::greater<>(), &sys::Dir::Entry::name);
    for (; older.size() >= kMaxSavedFiles; older.pop_back())
      (void)dir.remove_file(older.back().name);
    const std::string name =
        std::to_string(std::chrono::system_clock::now().time_since_epoch().count()) + suffix_;
    saved_ = TRY(dir.open_file(name, O_WRONLY | O_CREAT | O_EXCL, 0644));
    saved_path_ = dir.path_of(name);
  }
  return save(text());
}

Result<> Capture::save(std::string_view bytes) {
  const ActingAs acting = TRY(ActingAs::user(user_));
  bytes = bytes.substr(0, kMaxSaved - saved_size_);
  TRY(sys::write_all(saved_.get(), bytes, saved_path_));
  saved_size_ += bytes.size();
  if (saved_size_ == kMaxSaved) saved_.close();
  return {};
}

}  // namespace hutch::sandbox
