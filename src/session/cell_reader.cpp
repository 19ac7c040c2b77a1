#include "session/cell_reader.hpp"

#include <cstring>

namespace hutch::session {

void CellReader::feed(std::string_view bytes) {
  constexpr std::size_t kHeader = 5;
  if (broken_) return;
  pending_ += bytes;
  std::string_view rest = pending_;
  while (rest.size() >= kHeader && !broken_ && !done_) {
    std::uint32_t size = 0;
    std::memcpy(&size, &rest[1], sizeof size);
    broken_ = total_ + size > kMaxReply;
    if (broken_ || rest.size() < kHeader + size) break;
    take(rest[0], rest.substr(kHeader, size));
    rest.remove_prefix(kHeader + size);
  }
  broken_ |= done_ && !rest.empty();
  pending_.erase(0, pending_.size() - rest.size());
}

void CellReader::take(char kind, std::string_view content) {
  constexpr std::size_t kMaxItems = 100;
  if (kind == 'o' || kind == 'r') {
    output_.append(content);
    if (on_output_) on_output_(kind == 'o' ? Stream::Stdout : Stream::Stderr, content);
    return;
  }
  total_ += content.size();
  const std::size_t type_end = content.find('\0');
  switch (kind) {
    case 'v': cell_.value = content; break;
    case 'e': cell_.error = content; break;
    case 'c': cell_.truncated = true; break;
    case 't': cell_.tables.emplace_back(content); break;
    case 'i':
      broken_ = !content.starts_with("\x89PNG\r\n\x1a\n");
      if (!broken_) cell_.images.emplace_back(content);
      break;
    case 'd':
      broken_ = type_end == std::string_view::npos;
      if (!broken_) {
        cell_.displays.push_back(
            {std::string(content.substr(0, type_end)), std::string(content.substr(type_end + 1))});
      }
      break;
    case '.': done_ = true; break;
    default: broken_ = true;
  }
  broken_ |= cell_.images.size() + cell_.tables.size() + cell_.displays.size() > kMaxItems;
}

Cell CellReader::take_cell() {
  cell_.text = output_.text();
  cell_.truncated |= output_.truncated();
  if (!cell_.value.empty())
    cell_.text += (cell_.text.empty() || cell_.text.ends_with('\n') ? "" : "\n") + cell_.value;
  return std::move(cell_);
}

}  // namespace hutch::session
