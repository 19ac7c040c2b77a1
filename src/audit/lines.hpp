#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/sys/error.hpp"

namespace hutch::audit {

struct Line {
  std::string_view text;  ///< Trimmed. Of a line longer than `kMaxLine`, only the start.
  std::uint64_t number = 0;
  bool terminated = false;
};

/// Streams a file's lines in bounded memory. It passes over what an editor adds: a byte order
/// mark, carriage returns and blank lines.
class Lines {
 public:
  /// `fd` has to outlive this object. Its read position is not used.
  Lines(int fd, std::string name, std::uint64_t start = 0)
      : fd_(fd), name_(std::move(name)), offset_(start) {}

  /// The next line before the offset `end`, valid until the next call. One that lacks its newline
  /// is given again, whole, if the file grows.
  Result<std::optional<Line>> next(std::uint64_t end);

 private:
  Result<bool> refill(std::uint64_t end);

  int fd_;
  std::string name_;
  std::uint64_t offset_;
  std::uint64_t number_ = 1;
  std::string block_;
  std::size_t used_ = 0;
  std::string line_;
  bool line_is_whole_ = false;
};

}  // namespace hutch::audit
