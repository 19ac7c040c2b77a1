#include "front/envd/multipart.hpp"

#include <array>
#include <cstring>

#include "base/sys/text.hpp"

namespace hutch::envd {
namespace {

constexpr std::size_t kLongestLine = 16 << 10;
constexpr std::size_t kMostSkipped = 1 << 20;

sys::Failure bad_form(const std::string& problem) {
  return sys::fail(ErrorCode::InvalidArgument, "the multipart body " + problem);
}

/// Takes a string in quotes from the start of `text`. Clients escape with "\" or as HTML's forms
/// do.
std::string take_quoted(std::string_view& text) {
  std::string value;
  for (text.remove_prefix(1); !text.empty() && text[0] != '"';) {
    const std::string_view three = text.substr(0, 3);
    if (three == "%22" || three == "%0A" || three == "%0D") {
      value += sys::percent_decode(three).value_or("");
      text.remove_prefix(3);
      continue;
    }
    if (text.starts_with("\\\\") || text.starts_with("\\\"")) text.remove_prefix(1);
    value += text[0];
    text.remove_prefix(1);
  }
  return value;
}

/// A parameter of a header such as `form-data; name="file"`. It is empty if there is none.
std::string parameter_of(std::string_view header, std::string_view wanted) {
  for (std::size_t at = 0; (at = header.find(';')) != std::string_view::npos;) {
    header.remove_prefix(at + 1);
    at = header.find_first_of("=;");
    if (at == std::string_view::npos || header[at] == ';') continue;
    const std::string name = sys::lower(sys::trim(header.substr(0, at)));
    header = sys::trim(header.substr(at + 1));
    std::string value = header.starts_with('"')
                            ? take_quoted(header)
                            : std::string(sys::trim(header.substr(0, header.find(';'))));
    if (name == wanted) return value;
  }
  return {};
}

}  // namespace

// The first delimiter has no line end before it, so one is supplied.
Multipart::Multipart(std::string_view boundary, Source body)
    : body_(std::move(body)), delimiter_("\r\n--" + std::string(boundary)), held_("\r\n") {}

Result<Multipart> Multipart::open(std::string_view type, Source body) {
  const std::string boundary = parameter_of(type, "boundary");
  if (boundary.empty() || boundary.size() > 256) return bad_form("has no usable boundary");
  return Multipart(boundary, std::move(body));
}

Result<> Multipart::read_more() {
  held_.erase(0, std::exchange(taken_, 0));
  std::array<char, 64 << 10> block;
  const std::size_t count = TRY(body_(block));
  if (count == 0) return bad_form("ends before its last boundary");
  held_.append(block.data(), count);
  return {};
}

Result<std::size_t> Multipart::read(std::span<char> buffer) {
  while (true) {
    const std::string_view text = unread().substr(0, buffer.size() + delimiter_.size());
    const void* found = memmem(text.data(), text.size(), delimiter_.data(), delimiter_.size());
    // The last few bytes may be the start of a delimiter.
    const std::size_t certain = found != nullptr
                                    ? static_cast<const char*>(found) - text.data()
                                    : text.size() - std::min(text.size(), delimiter_.size() - 1);
    if (found != nullptr || certain > 0) {
      const std::size_t count = text.copy(buffer.data(), std::min(certain, buffer.size()));
      taken_ += count;
      return count;
    }
    TRY(read_more());
  }
}

Result<std::string> Multipart::read_line() {
  std::size_t end = 0;
  while ((end = unread().substr(0, kLongestLine).find("\r\n")) == std::string_view::npos) {
    if (unread().size() >= kLongestLine) return bad_form("has a header that is longer than 16KiB");
    TRY(read_more());
  }
  std::string line(unread().substr(0, end));
  taken_ += end + 2;
  return line;
}

Result<std::optional<Multipart::Part>> Multipart::next() {
  std::array<char, 4096> ignored;
  while (const std::size_t count = TRY(read(ignored))) {
    skipped_ += count;
    if (skipped_ > kMostSkipped) return bad_form("has more than 1MiB that is not in a file");
  }
  while (unread().size() < delimiter_.size() + 2) TRY(read_more());
  if (unread().substr(delimiter_.size()).starts_with("--")) return std::nullopt;
  taken_ += delimiter_.size();
  if (!sys::trim(TRY(read_line())).empty()) return bad_form("has its boundary inside a part");
  Part part;
  for (int lines = 0; lines < 32; ++lines) {
    const std::string line = TRY(read_line());
    if (line.empty()) return part;
    if (sys::lower(line).starts_with("content-disposition:"))
      part = {parameter_of(line, "name"), parameter_of(line, "filename")};
  }
  return bad_form("has a part with too many headers");
}

}  // namespace hutch::envd
