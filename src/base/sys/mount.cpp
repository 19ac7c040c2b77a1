#include "base/sys/mount.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sys/dir.hpp"
#include "base/sys/text.hpp"

namespace hutch::sys {
namespace {

Result<> set_attributes(const Fd& mount, unsigned flags, mount_attr attributes,
                        std::string_view name, const char* beneath = "") {
  return check(syscall(SYS_mount_setattr, mount.get(), beneath, AT_EMPTY_PATH | flags, &attributes,
                       sizeof attributes),
               "set the mount flags of", name);
}

}  // namespace

Result<Fd> new_mount(const char* type, std::string_view options, std::uint64_t attributes) {
  const Fd context = TRY(Fd::adopt(syscall(SYS_fsopen, type, FSOPEN_CLOEXEC), "mount", type));
  const auto configure = [&](int command, const char* key, const char* value) {
    return check(syscall(SYS_fsconfig, context.get(), command, key, value, 0), "mount", type);
  };
  for (const std::string_view option : split(options, ",")) {
    const std::size_t equals = option.find('=');
    const std::string key(option.substr(0, equals));
    const std::string value(option.substr(equals + 1));
    TRY(equals == std::string_view::npos
            ? configure(FSCONFIG_SET_FLAG, key.c_str(), nullptr)
            : configure(FSCONFIG_SET_STRING, key.c_str(), value.c_str()));
  }
  TRY(configure(FSCONFIG_CMD_CREATE, nullptr, nullptr));
  return Fd::adopt(syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, attributes), "mount", type);
}

Result<Fd> open_host_path(const std::string& path) {
  return Fd::adopt(open_resolved(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS), "open", path);
}

// Before Linux 6.8, fsconfig(2) takes only 255 bytes of layers. Naming them by descriptor keeps
// the list short, and keeps the host's paths out of the sandbox's mount table.
Result<Fd> new_overlay(std::span<const Fd> directories, const std::string& options) {
  std::string all = options + ",upperdir=" + directories[0].proc_path() +
                    ",workdir=" + directories[1].proc_path() + ",lowerdir=";
  for (const Fd& layer : directories.subspan(2)) all += layer.proc_path() + ":";
  all.pop_back();
  constexpr const char* kPlace = "/dev";
  if (mount("overlay", kPlace, "overlay", MS_NOSUID | MS_NODEV, all.c_str()) < 0) {
    Error error = fail_errno("mount the image's overlay").value();
    error.code = ErrorCode::HostNotReady;
    error.hint =
        "Images need the kernel's overlay module, and HUTCH_HOME on ext4, XFS or Btrfs (in a "
        "container, on a volume). `dmesg` has the kernel's reason.";
    return Failure(std::move(error));
  }
  Fd overlay = TRY(clone_mount(TRY(Fd::open(kPlace, O_PATH)), "the overlay"));
  TRY(check(umount2(kPlace, MNT_DETACH), "detach the overlay"));
  return overlay;
}

Result<Fd> clone_mount(const Fd& place, std::string_view name) {
  constexpr unsigned kFlags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
  return Fd::adopt(syscall(SYS_open_tree, place.get(), "", kFlags), "bind", name);
}

Result<> restrict_mount(const Fd& mount, std::uint64_t attributes, std::string_view name,
                        const char* beneath) {
  return set_attributes(mount, AT_RECURSIVE, {.attr_set = attributes, .propagation = MS_PRIVATE},
                        name, beneath);
}

Result<> map_mount_ids(const Fd& mount, const Fd& user_namespace, std::string_view name) {
  const auto number = static_cast<std::uint64_t>(user_namespace.get());
  return set_attributes(mount, AT_RECURSIVE, {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = number},
                        name);
}

Result<> make_read_only(const Fd& mount, std::string_view name) {
  return set_attributes(mount, 0, {.attr_set = MOUNT_ATTR_RDONLY}, name);
}

Result<> attach_mount(const Fd& mount, const Fd& place, std::string_view name) {
  return check(syscall(SYS_move_mount, mount.get(), "", place.get(), "",
                       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
               "mount", name);
}

}  // namespace hutch::sys
