#pragma once

#include "base/sys/dir.hpp"
#include "hutch/session.hpp"
#include "isolation/identity.hpp"

/// Writing a file from the host into a directory that commands may be using.
namespace hutch::isolation {

struct SizeCheck {
  /// Refuses a file that has grown to a size that it may not have.
  std::function<Result<>(std::uint64_t)> while_writing;

  /// The last check, with the whole size. The lock that it may give is held until the file has its
  /// name.
  std::function<Result<sys::Fd>(std::uint64_t)> when_whole;
};

inline constexpr std::string_view kUserAttribute = "user.";

struct Attributes {
  std::optional<mode_t> mode;            ///< Without it, a file that is replaced keeps its own.
  std::optional<std::int64_t> modified;  ///< In seconds since 1970.

  /// A file that is replaced takes only the execute bits from `mode`, so a private one stays so.
  bool keeps_access = false;
  bool obeys_umask = false;  ///< For a new file.
  FileAttributes extended;
};

/// Gives `name` in `dir` all of `source`, or leaves it as it was.
Result<std::uint64_t> write_whole(const sys::Dir& dir, const std::string& name,
                                  const Source& source, const SizeCheck& fits, const Rights& rights,
                                  const Attributes& attributes);

/// It replaces only another symlink or a regular file.
Result<> replace_symlink(const sys::Dir& dir, const std::string& name, const std::string& target);

Result<> expect_regular(mode_t mode, const std::string& path);

/// Inside, the kernel refuses to remove or replace a mount point. From another mount namespace it
/// would unmount it instead. A command cannot move one, so the answer stays true.
Result<> refuse_mount_point(const sys::Dir& dir, const std::string& name);

}  // namespace hutch::isolation
