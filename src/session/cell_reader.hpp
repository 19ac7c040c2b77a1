#pragma once

#include "session/capture.hpp"

namespace hutch::session {

/// Reads the interpreter's replies to one cell, which are untrusted: a letter, a 32-bit length, and
/// that many bytes. share/interpreter/hutch_channel.py writes them.
class CellReader {
 public:
  /// For everything but the output, of which only the head and tail are kept.
  static constexpr std::size_t kMaxReply = 32 << 20;

  explicit CellReader(std::size_t output_limit, isolation::Receiver on_output = {})
      : output_(output_limit, nullptr, ""), on_output_(std::move(on_output)) {}

  void feed(std::string_view bytes);

  [[nodiscard]] bool is_done() const { return done_; }
  [[nodiscard]] bool is_broken() const { return broken_; }

  /// What has been read. It is called once.
  Cell take_cell();

 private:
  void take(char kind, std::string_view content);

  Cell cell_;
  Capture output_;
  isolation::Receiver on_output_;
  std::string pending_;
  std::size_t total_ = 0;
  bool done_ = false;
  bool broken_ = false;
};

}  // namespace hutch::session
