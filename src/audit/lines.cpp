#include "audit/lines.hpp"

#include <unistd.h>

#include <algorithm>

#include "audit/format.hpp"
#include "base/sys/text.hpp"

namespace hutch::audit {
namespace {

std::string_view clean(std::string_view line) { return sys::trim(sys::without_bom(line)); }

}  // namespace

Result<bool> Lines::refill(std::uint64_t end) {
  constexpr std::uint64_t kBlock = 64 << 10;
  if (offset_ >= end) return false;
  block_.resize(std::min(kBlock, end - offset_));
  used_ = 0;
  const ssize_t count = sys::retry(
      [&] { return pread(fd_, block_.data(), block_.size(), static_cast<off_t>(offset_)); });
  if (count < 0) return sys::fail_errno("read", name_);
  block_.resize(count);
  offset_ += count;
  return count > 0;
}

Result<std::optional<Line>> Lines::next(std::uint64_t end) {
  bool grew = false;
  while (used_ < block_.size() || TRY(refill(end))) {
    if (line_is_whole_) {
      line_.clear();
      ++number_;
    }
    const std::size_t stop = std::min(block_.find('\n', used_), block_.size());
    line_.append(block_, used_, std::min(stop - used_, kMaxLine - line_.size()));
    line_is_whole_ = stop < block_.size();
    used_ = line_is_whole_ ? stop + 1 : stop;
    grew = !clean(line_).empty();
    if (line_is_whole_ && grew) break;
  }
  if (!grew) return std::nullopt;
  return Line{clean(line_), number_, line_is_whole_};
}

}  // namespace hutch::audit
