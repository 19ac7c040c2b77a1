#pragma once

#include "base/tree/folder.hpp"
#include "isolation/whole_file.hpp"
#include "session/size_check.hpp"

namespace hutch::session {

/// Adds a folder's items to a directory of the host's. It follows no symlink there, and each file
/// is replaced whole.
class HostFolderWriter {
 public:
  /// For a directory that only sandboxes will read, where a symlink can lead nowhere else.
  HostFolderWriter(const sys::Dir& root, sys::Owner owner, isolation::SizeCheck fits,
                   const Limits& limits)
      : root_(root), owner_(owner), fits_(std::move(fits)), expansion_(limits) {}

  /// For a directory of the caller's. A symlink that could lead out of it is not made.
  HostFolderWriter(const sys::Dir& root, const Limits& limits);

  Result<> add(const tree::FolderItem& item);

  std::uint64_t bytes = 0;
  std::vector<std::string> skipped;  ///< The symlinks that were not made.

 private:
  Result<sys::Dir> make_directories(const std::string& path) const;
  Result<> add_symlink(const sys::Dir& dir, const std::string& name, const tree::FolderItem& item);

  const sys::Dir& root_;
  std::optional<sys::Owner> owner_;
  isolation::SizeCheck fits_;
  Expansion expansion_;
};

}  // namespace hutch::session
