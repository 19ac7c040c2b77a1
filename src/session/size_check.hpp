#pragma once

#include "isolation/whole_file.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// No kernel limit binds what the host writes to one file, or to a volume under the watchdog.
Result<isolation::SizeCheck> size_check_of(Store& store);

/// The same for the many files of one folder. It measures the volume now and then, and not
/// for each. `when_whole(0)` counts a directory or a symlink.
Result<isolation::SizeCheck> size_check_for_many(Store& store);

/// Holes and hard links let a folder that takes little room stand for a vast one. Together, they
/// may add only as much as one file could hold.
class Expansion {
 public:
  explicit Expansion(const Limits& limits) : most_(limits.file_size) {}

  Result<> add(std::uint64_t bytes);

 private:
  std::uint64_t most_;
  std::uint64_t total_ = 0;
};

}  // namespace hutch::session
