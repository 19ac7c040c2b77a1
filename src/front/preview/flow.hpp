#pragma once

#include "base/http/message.hpp"

namespace hutch::preview {

/// Bytes on their way from one stream to another, with at most one block of them in memory. It
/// never waits, provided that both streams have a deadline in the past. So one thread can move both
/// directions, which a TLS connection requires.
class Flow {
 public:
  enum class Framing : std::uint8_t {
    Plain,    ///< The body of the message that the reader is at.
    Chunked,  ///< The same, sent in chunks.
    Raw,      ///< All that the stream has, until it ends.
  };

  /// `first` is sent before anything that is read.
  Flow(http::Stream& from, http::Reader& reader, http::Stream& to, Framing framing,
       std::string first);

  /// Reads or writes what it can, and says whether anything moved.
  Result<bool> step();

  [[nodiscard]] bool waits_to_write() const { return written_ < pending_.size(); }
  [[nodiscard]] bool waits_to_read() const { return !has_ended_ && !waits_to_write(); }
  [[nodiscard]] bool is_done() const { return has_ended_ && !waits_to_write(); }

 private:
  Result<bool> read_more();

  http::Stream& from_;
  http::Reader& reader_;
  http::Stream& to_;
  Framing framing_;
  std::string pending_;
  std::size_t written_ = 0;
  bool has_ended_;
};

}  // namespace hutch::preview
