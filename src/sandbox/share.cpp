#include "sandbox/share.hpp"

#include <unistd.h>

#include "sandbox/identity.hpp"
#include "sandbox/layout.hpp"

namespace hutch::sandbox {

Result<Share> share_foreign(const Mount& mount, sys::Owner user) {
  if (geteuid() != 0) return Share{mount};
  struct stat status {};
  TRY(sys::check(stat(mount.source.c_str(), &status), "examine", mount.source));
  // What everyone can read needs no mapping, and then its owner's private files stay private.
  const bool maps = mount.writable || mount.target == kUploads || (status.st_mode & S_IROTH) == 0;
  Result<sys::Fd> detached =
      mount_as(mount.source, user, maps ? sys::Owner{status.st_uid, status.st_gid} : user);
  if (detached) return Share{mount, *std::move(detached)};
  if (!mount.writable || status.st_uid == user.uid) return Share{mount};
  return sys::fail(
      ErrorCode::HostNotReady,
      mount.source + " cannot be mapped to the sandbox's user: " + detached.error().message,
      "A sandbox never runs as root. Use a directory on ext4, XFS or Btrfs, or a "
      "workspace that belongs to another user.");
}

}  // namespace hutch::sandbox
