#include "front/envd/gzip.hpp"

#include <zlib.h>

#include <array>

#include "base/sys/error.hpp"

namespace hutch::envd {
namespace {

class Inflater {
 public:
  explicit Inflater(Source source)
      : source_(std::move(source)), state_(inflateInit2(&stream_, kGzipOnly + MAX_WBITS)) {}
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  Result<std::size_t> read(std::span<char> buffer) {
    const auto room = static_cast<uInt>(std::min<std::size_t>(buffer.size(), 1 << 20));
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = room;
    while (room > 0 && stream_.avail_out == room) {
      if (state_ != Z_OK && state_ != Z_STREAM_END)
        return sys::fail(ErrorCode::InvalidArgument, "the body is not whole gzip data");
      if (stream_.avail_in == 0) {
        stream_.avail_in = TRY(source_(input_));
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
      }
      if (state_ == Z_STREAM_END && stream_.avail_in == 0) break;
      // Several gzip members may follow one another.
      if (state_ == Z_STREAM_END) inflateReset(&stream_);
      state_ = inflate(&stream_, Z_NO_FLUSH);
    }
    return room - stream_.avail_out;
  }

 private:
  static constexpr int kGzipOnly = 16;

  Source source_;
  z_stream stream_{};
  int state_;
  std::array<char, 64 << 10> input_{};
};

}  // namespace

Source gunzip(Source compressed) {
  return [inflater = std::make_shared<Inflater>(std::move(compressed))](std::span<char> buffer) {
    return inflater->read(buffer);
  };
}

}  // namespace hutch::envd
