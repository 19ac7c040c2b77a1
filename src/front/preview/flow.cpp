#include "front/preview/flow.hpp"

#include <array>

namespace hutch::preview {
namespace {

bool would_wait(const Result<std::size_t>& count) {
  return !count && count.error().system_error == ETIMEDOUT;
}

}  // namespace

Flow::Flow(http::Stream& from, http::Reader& reader, http::Stream& to, Framing framing,
           std::string first)
    : from_(from),
      reader_(reader),
      to_(to),
      framing_(framing),
      pending_(std::move(first)),
      has_ended_(framing == Framing::Plain && reader.body_is_done()) {}

Result<bool> Flow::step() {
  const bool has_read = waits_to_read() && TRY(read_more());
  if (!waits_to_write()) return has_read;
  const Result<std::size_t> count = to_.write_some(std::string_view(pending_).substr(written_));
  if (would_wait(count)) return has_read;
  written_ += TRY(count);
  return true;
}

Result<bool> Flow::read_more() {
  std::array<char, 64 << 10> block;
  const Result<std::size_t> count =
      framing_ == Framing::Raw ? from_.read(block) : reader_.body(block);
  if (would_wait(count)) return false;
  const std::string_view bytes(block.data(), TRY(count));
  if (framing_ == Framing::Chunked) {
    pending_ = http::chunk(bytes);
  } else {
    pending_.assign(bytes);
  }
  written_ = 0;
  has_ended_ = bytes.empty() || (framing_ == Framing::Plain && reader_.body_is_done());
  return true;
}

}  // namespace hutch::preview
