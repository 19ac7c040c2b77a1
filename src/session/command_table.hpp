#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "base/sys/fd.hpp"

namespace hutch::session {

/// The commands that one client is running, by the number of each one's start in the audit log.
///
/// Commands do not pass through the keeper, and a message for each would wake it. So the table is
/// in memory that the two share. If the client dies, the keeper logs the end of what is in it.
class CommandTable {
 public:
  using Slot = std::atomic<std::uint64_t>;

  struct Clear {
    void operator()(Slot* slot) const { slot->store(0); }
  };

  /// The command is in the table while this lasts. The table has to outlive it.
  using Entry = std::unique_ptr<Slot, Clear>;

  /// Makes the file for an empty table.
  static Result<sys::Fd> make_file();
  static Result<CommandTable> open(const sys::Fd& file);

  /// The entry is empty if the table is full, or was never opened.
  [[nodiscard]] Entry add(std::uint64_t record) const;
  [[nodiscard]] std::vector<std::uint64_t> records() const;

 private:
  using Slots = std::array<Slot, 512>;

  struct Unmap {
    void operator()(Slots* slots) const;
  };

  std::unique_ptr<Slots, Unmap> slots_;
};

}  // namespace hutch::session
