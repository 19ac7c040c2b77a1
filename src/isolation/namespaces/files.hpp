#pragma once

#include "base/sys/dir.hpp"
#include "hutch/session.hpp"

namespace hutch::sandbox {

/// Refuses a file that has grown to a size that it may not have.
using SizeCheck = std::function<Result<>(std::uint64_t)>;

/// A running sandbox's files, by the paths that it sees and with its user's rights. The kernel
/// resolves each path inside the sandbox's root, so no symlink or race can lead out of it.
class Files {
 public:
  Files(sys::Fd root, sys::Owner user) : root_(std::move(root)), user_(user) {}

  [[nodiscard]] const sys::Fd& root() const { return root_; }

  /// Opens a path that commands cannot change, with the caller's own rights.
  [[nodiscard]] Result<sys::Fd> open_own(const std::string& path, int flags) const;

  /// These two give the number of bytes.
  [[nodiscard]] Result<std::uint64_t> read(const std::string& path, const Sink& sink) const;
  [[nodiscard]] Result<std::uint64_t> write(const std::string& path, const Source& source,
                                            const SizeCheck& fits) const;
  [[nodiscard]] Result<std::vector<FileInfo>> list(const std::string& path) const;
  [[nodiscard]] Result<FileInfo> stat(const std::string& path) const;
  Result<> remove(const std::string& path) const;

  /// Makes it, and those above it, if need be. The caller acts as the user.
  [[nodiscard]] Result<sys::Dir> make_dirs(const std::string& path) const;

 private:
  [[nodiscard]] Result<sys::Fd> pin(const std::string& path, int flags = 0) const;
  [[nodiscard]] Result<std::pair<sys::Dir, std::string>> place_to_write(std::string path) const;

  sys::Fd root_;
  sys::Owner user_;
};

/// `path` made absolute. Its ".." parts are left for the kernel.
Result<std::string> inside_path(const std::string& path);

/// Gives `name` in `dir` all of `source`, or leaves it as it was. With no `mode` it keeps its own.
Result<std::uint64_t> write_whole(const sys::Dir& dir, const std::string& name,
                                  const Source& source, const SizeCheck& fits, sys::Owner user,
                                  std::optional<mode_t> mode = {});

}  // namespace hutch::sandbox
