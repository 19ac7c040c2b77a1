#pragma once

#include "audit/shares.hpp"
#include "base/sys/dir.hpp"

namespace hutch::audit {

/// The side file that counts how much of the main file each kind has used. A log from before there
/// were shares has none, and counts from zero. It is guarded by the log's lock.
class Ledger {
 public:
  static Result<Ledger> open(const sys::Dir& session_dir);
  Result<> save() const;

  [[nodiscard]] std::uint64_t& bytes_of(Kind kind) { return used_[static_cast<std::size_t>(kind)]; }

  /// The highest sequence number that has been given to a record in any overflow.
  std::uint64_t last_overflowed = 0;

 private:
  Ledger(sys::Fd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  sys::Fd file_;
  std::string name_;
  std::array<std::uint64_t, kShares.size()> used_{};
};

}  // namespace hutch::audit
