#include "front/envd/envelopes.hpp"

#include <array>

namespace hutch::envd {
namespace {

/// Gives the number of bytes, which falls short only at the end of `source`.
Result<std::size_t> read_fully(const Source& source, std::span<char> buffer) {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const std::size_t count = TRY(source(buffer.subspan(filled)));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

}  // namespace

std::string envelope(std::string_view message, bool is_last) {
  std::string frame(1, is_last ? '\2' : '\0');
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(message.size() >> shift);
  return frame.append(message);
}

Result<std::optional<std::string>> read_envelope(const Source& source,
                                                 const std::function<Result<>(std::size_t)>& hold) {
  const auto cut_short = [] {
    return sys::fail(ErrorCode::InvalidArgument, "the request ends in the middle of a message");
  };
  std::array<char, 5> head{};
  const std::size_t count = TRY(read_fully(source, head));
  if (count == 0) return std::nullopt;
  if (count < head.size()) return cut_short();
  if (head[0] != 0)
    return sys::fail(ErrorCode::InvalidArgument, "hutch does not support compressed messages");
  std::size_t size = 0;
  for (const unsigned char byte : std::span(head).subspan(1)) size = size << 8 | byte;
  if (size > kMaxMessage) return sys::fail(ErrorCode::TooLarge, "a message is larger than 16MiB");
  TRY(hold(size));
  std::string message(size, '\0');
  if (TRY(read_fully(source, message)) < size) return cut_short();
  return message;
}

}  // namespace hutch::envd
