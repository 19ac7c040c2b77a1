#pragma once

#include "base/sys/dir.hpp"
#include "hutch/session.hpp"

/// A folder on its way between the host, a sandbox and a tar. Either end may be hostile.
namespace hutch::tree {

inline constexpr std::size_t kMaxFolderEntries = 250'000;
inline constexpr std::size_t kMaxFolderPath = 3500;

struct FolderItem {
  std::string path;  ///< Relative, with no "." or "..". A directory comes before what is in it.
  FileInfo::Type type = FileInfo::Type::File;
  bool executable = false;
  std::int64_t modified = 0;
  std::uint64_t size = 0;
  std::string link;  ///< A symlink's target or, for a file, the earlier one that it is a copy of.
  Source content;    ///< Of a file that has no `link`.

  [[nodiscard]] mode_t mode() const {
    return executable || type == FileInfo::Type::Directory ? 0755 : 0644;
  }
};

using FolderSink = std::function<Result<>(const FolderItem&)>;

/// Gives each of a folder's items to a sink, and stops at the sink's first error.
using Folder = std::function<Result<>(const FolderSink&)>;

/// `TooLarge` if the item at `path` is the `count`th, and that is too many or its path too long.
Result<> check_folder_size(std::string_view path, std::size_t count);

/// Exactly `size` bytes of `source`. It is an error if there are fewer.
Source exactly(std::uint64_t size, Source source, std::string path);

/// A directory of the host's. Symlinks in it are not followed, and special files are left out.
Folder host_folder(const sys::Dir& root);

/// Whether a symlink at `path` in a folder can lead only to something in that folder.
bool stays_inside(std::string_view path, std::string_view target);

}  // namespace hutch::tree
