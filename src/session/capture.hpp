#pragma once

#include "isolation/guest.hpp"

namespace hutch::session {

/// The last bytes of a stream.
class Tail {
 public:
  explicit Tail(std::size_t limit) : limit_(limit) {}

  void append(std::string_view bytes);

  /// How many bytes the stream has had in all.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] std::size_t kept() const { return ring_.size(); }
  [[nodiscard]] bool has_lost_bytes() const { return end_ > limit_; }

  /// Keeps at most half as much from now on. It must be holding two bytes or more.
  void halve();

  /// What is kept of the stream from `offset` on.
  [[nodiscard]] std::string from(std::uint64_t offset) const;

 private:
  std::size_t limit_;
  std::string ring_;
  std::uint64_t end_ = 0;
};

/// The last bytes of a stream, less each line that a carriage return let another overwrite.
class SettledTail {
 public:
  explicit SettledTail(Tail so_far) : tail_(std::move(so_far)) {}

  void append(std::string_view bytes);
  [[nodiscard]] std::string text() const;

 private:
  Tail tail_;
  std::string line_;  ///< It may yet be overwritten.
};

/// The head and tail of a stream. Past the limit, it is also saved in the sandbox.
class Capture {
 public:
  static constexpr std::uint64_t kMaxSaved = 64 << 20;

  /// With no `files`, nothing is saved.
  Capture(std::size_t limit, const isolation::Files* files, const char* suffix)
      : head_limit_(limit / 2),
        limit_(limit),
        tail_(limit - limit / 2),
        files_(files),
        suffix_(suffix) {}

  void append(std::string_view bytes);

  [[nodiscard]] bool truncated() const { return head_.size() + tail_.end() > limit_; }
  [[nodiscard]] std::string text() const;
  [[nodiscard]] const std::string& saved_path() const { return saved_path_; }

 private:
  Result<> begin_saving();
  Result<> save(std::string_view bytes);

  std::size_t head_limit_;
  std::size_t limit_;
  std::string head_;
  Tail tail_;

  /// For text that has a progress bar, whose redraws would push the other lines out of `tail_`.
  std::optional<SettledTail> settled_;
  bool is_binary_ = false;

  const isolation::Files* files_;
  const char* suffix_;
  Sink saved_;
  std::string saved_path_;
  std::uint64_t saved_size_ = 0;
};

}  // namespace hutch::session
