#pragma once

#include <sys/stat.h>

#include "base/sys/dir.hpp"
#include "base/wire/codec.hpp"

namespace hutch::rootfs {

/// Enough of a file's status to tell later that it has changed. A missing file has zeros.
struct Stamp {
  std::string path;
  std::int64_t changed = 0;
  std::int64_t size = 0;
  WIRE_FIELDS(path, changed, size)

  static Stamp of(std::string path, const struct stat& status) {
    return {std::move(path), status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec,
            status.st_size};
  }

  /// `path` is absolute, and starts at `system`.
  static Stamp of(const sys::Dir& system, const std::string& path) {
    return of(path, system.status(path.substr(1)).value_or((struct stat){}));
  }

  bool operator==(const Stamp&) const = default;
};

/// What a prepared root holds, and what it was made from. Paths are absolute in the system's root.
struct Manifest {
  /// The copy is not synced to disk, so it is trusted only until the next boot.
  std::string boot;
  std::vector<Stamp> sources;          ///< When one of these changes, the root is prepared again.
  std::string package_manager;         ///< Empty if no package database could be read.
  std::vector<std::string> copied;     ///< The directories that it has its own copy of.
  std::vector<std::string> shared;     ///< Directories outside /usr that programs need.
  std::vector<std::string> temporary;  ///< Directories that are to lead to /tmp.
  std::vector<std::string> covered;    ///< What may hold a credential. A directory ends in "/".
  std::vector<std::string> bundles;    ///< The copied files that list certificate authorities.
  std::vector<std::string> left_out;   ///< Packages' settings that were edited, and so stay out.
  WIRE_FIELDS(boot, sources, package_manager, copied, shared, temporary, covered, bundles, left_out)
};

}  // namespace hutch::rootfs
