#pragma once

#include <array>
#include <map>

#include "base/sys/clock.hpp"
#include "hutch/session.hpp"

namespace hutch::session {

/// A job's named readers, and the output that the slowest of them has yet to read.
class Backlog {
 public:
  static constexpr std::size_t kMaxReaders = 16;
  static constexpr std::chrono::seconds kLongestAbsence{60};

  void append(Stream stream, std::string_view bytes);

  /// Notes where a reader is, and expects it back within `kLongestAbsence` of `leaves`. A reader
  /// that is past the end of both streams is forgotten.
  Result<> move_reader(const JobQuery& query, sys::Instant leaves);

  /// Forgets the readers that have not come back by `now`.
  void expire(sys::Instant now);
  [[nodiscard]] sys::Instant next_expiry() const;

  /// A stream from `offset` on, if all of that is here.
  [[nodiscard]] std::optional<std::string> from(Stream stream, std::uint64_t offset) const;

  [[nodiscard]] bool has_readers() const { return !readers_.empty(); }
  [[nodiscard]] std::size_t size() const { return unread_[0].size() + unread_[1].size(); }

  /// Whether the job should wait for its readers.
  [[nodiscard]] bool is_full() const { return size() >= 256 << 10; }

 private:
  struct Reader {
    std::array<std::uint64_t, 2> offsets;
    sys::Instant expiry;
  };

  void drop_what_was_read();

  std::map<std::string, Reader> readers_;
  std::array<std::string, 2> unread_;
  std::array<std::uint64_t, 2> ends_{};
};

}  // namespace hutch::session
