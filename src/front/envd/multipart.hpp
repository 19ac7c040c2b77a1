#pragma once

#include "base/sys/error.hpp"
#include "hutch/session.hpp"

namespace hutch::envd {

/// Reads a multipart/form-data body as it comes, in constant memory.
class Multipart {
 public:
  struct Part {
    std::string name;
    std::string filename;
  };

  /// `type` is the body's Content-Type.
  static Result<Multipart> open(std::string_view type, Source body);

  /// Moves to the next part, or gives nothing after the last. In all, it skips at most 1 MiB that
  /// was not read.
  Result<std::optional<Part>> next();

  /// More of the present part. 0 is its end. It fails if the body ends first.
  Result<std::size_t> read(std::span<char> buffer);

 private:
  Multipart(std::string_view boundary, Source body);

  [[nodiscard]] std::string_view unread() const { return std::string_view(held_).substr(taken_); }
  Result<> read_more();
  Result<std::string> read_line();

  Source body_;
  std::string delimiter_;
  std::string held_;
  std::size_t taken_ = 0;
  std::size_t skipped_ = 0;
};

}  // namespace hutch::envd
