#pragma once

#include "base/sys/dir.hpp"

namespace hutch::session {

/// Small files in a directory that no other process can find yet. They go to the disk together and
/// in the background, which takes less time than replacing each in turn.
class NewFiles {
 public:
  explicit NewFiles(const sys::Dir& dir) : dir_(dir) {}

  Result<> write(const std::string& name, std::string_view content);

  /// Returns when the files and the directory's entries are on the disk.
  [[nodiscard]] Result<> sync() const;

 private:
  const sys::Dir& dir_;
  std::vector<std::pair<std::string, sys::Fd>> files_;
};

}  // namespace hutch::session
