#pragma once

#include "audit/appender.hpp"
#include "audit/ledger.hpp"

namespace hutch::audit {

/// The first record of every overflow file.
struct Rotation {
  std::uint64_t earlier = 0;  ///< How many records the overflow's earlier files held in all.
  std::string previous;       ///< The hash that this record follows.

  static std::optional<Rotation> from(std::string_view line);
};

/// The members of the record in the main file which says that a kind has begun to overflow.
std::string overflow_notice(const Share& share);

/// One kind's overflow, in a log whose lock is held.
class Overflow {
 public:
  /// What each overflow file sets aside for its `Rotation`.
  static constexpr std::size_t kRotationSize = 192 + kFrameSize;

  Overflow(const sys::Dir& dir, const Share& share, Appender& main, Ledger& ledger)
      : dir_(dir), share_(share), main_(main), ledger_(ledger) {}

  /// Rotates first if the file would grow past `capacity`. Returns the record's sequence number.
  Result<std::uint64_t> append(std::string_view members, std::uint64_t capacity);

  /// The time and members of the record `sequence` as a JSON object, if this overflow holds it.
  [[nodiscard]] Result<std::optional<std::string>> find(std::uint64_t sequence) const;

 private:
  Result<Appender> open_current();
  Result<> begin_file(Appender& chain);
  Result<std::uint64_t> add(Appender& chain, std::string_view members);

  const sys::Dir& dir_;
  const Share& share_;
  Appender& main_;
  Ledger& ledger_;
  sys::Fd file_;
};

}  // namespace hutch::audit
