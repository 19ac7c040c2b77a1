#include "isolation/share.hpp"

#include <unistd.h>

#include "base/sys/ids.hpp"
#include "base/sys/text.hpp"
#include "isolation/identity.hpp"
#include "isolation/paths.hpp"

namespace hutch::isolation {
namespace {

Result<struct stat> status_of(const std::string& path) {
  struct stat status {};
  TRY(sys::check(stat(path.c_str(), &status), "examine", path));
  return status;
}

/// Whether `user` can use the source as it is, with no mapping of IDs.
bool is_usable_unmapped(const Mount& mount, const struct stat& status, sys::Owner user) {
  if (status.st_uid == user.uid) return true;
  const mode_t access = status.st_gid == user.gid ? S_IRGRP | S_IXGRP : S_IROTH | S_IXOTH;
  return !mount.writable && (status.st_mode & access) != 0;
}

std::string why_not_mapped(const Error& error) {
  if (error.system_error == EPERM) {
    return "that takes CAP_SYS_ADMIN over its filesystem, which this process does not have";
  }
  return error.system_error == EINVAL ? "its filesystem cannot map IDs" : error.message;
}

Result<std::string> fix_for(const Mount& mount, const struct stat& status, const Error& error) {
  const std::string path = sys::shell_word(mount.source);
  if (!TRY(sys::has_mapped_owner(mount.source))) {
    return "Its owner does not exist in this user namespace. Outside the container, give it to "
           "the user who runs the container, or use a copy of it.";
  }
  if (!mount.writable) return "Let other users read it, with `chmod -R o+rX " + path + "`.";
  if (TRY(sys::UserNamespace::current()).uids.contains(status.st_uid)) {
    return "A sandbox can run as the owner of a writable directory, but as only one, and a kept "
           "session chooses when it is created. Give the writable directories one owner, and use "
           "a new session.";
  }
  return "It belongs to root, and a sandbox never runs as root. Run `chown -R 1000:1000 " + path +
         "`, and a new sandbox will run as that user. Or " +
         (error.system_error == EPERM ? "start the container with --cap-add SYS_ADMIN, and " : "") +
         "keep it on ext4, XFS or Btrfs (in a container, on a volume).";
}

}  // namespace

Result<Share> share_foreign(const Mount& mount, sys::Owner user, std::optional<sys::Owner> others) {
  if (geteuid() != 0) return Share{mount};
  const struct stat status = TRY(status_of(mount.source));
  // What everyone can read needs no mapping, and then its owner's private files stay private.
  const bool maps = mount.writable || mount.target == kUploads || (status.st_mode & S_IROTH) == 0;
  Result<sys::Fd> detached =
      mount_as(mount.source, user, maps ? sys::Owner{status.st_uid, status.st_gid} : user, others);
  if (detached) return Share{mount, *std::move(detached)};
  if (is_usable_unmapped(mount, status, user)) return Share{mount};
  // Root of a namespace with one ID is an ordinary user, and shares as one does.
  if (user.uid == 0 && TRY(sys::UserNamespace::current()).uids.size() == 1) return Share{mount};
  return sys::fail(
      ErrorCode::HostNotReady,
      mount.source + " cannot be mapped to the sandbox's user: " + why_not_mapped(detached.error()),
      TRY(fix_for(mount, status, detached.error())));
}

Share share_own(const Mount& mount, sys::Owner user) {
  if (geteuid() != 0) return {mount};
  return {mount, mount_as(mount.source, user, user).value_or(sys::Fd())};
}

Result<sys::Owner> user_for_sharing(std::span<const Mount> mounts, sys::Owner user) {
  for (const Mount& mount : mounts) {
    if (!mount.writable || share_foreign(mount, user)) continue;
    const struct stat status = TRY(status_of(mount.source));
    const sys::UserNamespace space = TRY(sys::UserNamespace::current());
    if (!space.uids.contains(status.st_uid) || !TRY(sys::has_mapped_owner(mount.source))) break;
    // Another user does not get root's group just because a directory has it.
    const bool takes_group =
        space.gids.contains(status.st_gid) && (status.st_gid != 0 || status.st_uid == 0);
    return sys::Owner{status.st_uid, takes_group ? status.st_gid : user.gid};
  }
  return user;
}

}  // namespace hutch::isolation
