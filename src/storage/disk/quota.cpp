#include "storage/disk/quota.hpp"

#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/quota.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/sys/random.hpp"

namespace hutch::disk {
namespace {

long control_quota(const sys::Dir& dir, unsigned command, std::uint32_t project, void* data) {
  return syscall(SYS_quotactl_fd, dir.fd().get(), QCMD(command, PRJQUOTA), project, data);
}

}  // namespace

bool has_project_quotas(const sys::Dir& dir) {
  fs_quota_statv state{.qs_version = FS_QSTATV_VERSION1};
  return control_quota(dir, Q_XGETQSTATV, 0, &state) == 0 &&
         (state.qs_flags & FS_QUOTA_PDQ_ENFD) != 0 && unused_project(dir).has_value();
}

Result<std::uint32_t> unused_project(const sys::Dir& dir) {
  // Far above the numbers that people give out by hand.
  constexpr std::uint32_t kFirst = 1U << 30;
  while (true) {
    const std::uint32_t project = kFirst + TRY(sys::random_number()) % kFirst;
    if_dqblk quota{};
    if (control_quota(dir, Q_GETQUOTA, project, &quota) < 0 && errno != ENOENT && errno != ESRCH) {
      return sys::fail_errno("read a project quota on", dir.path());
    }
    if (quota.dqb_curinodes == 0 && quota.dqb_bhardlimit == 0) return project;
  }
}

Result<> assign_project(const sys::Dir& dir, std::uint32_t project) {
  fsxattr attributes{};
  TRY(sys::check(ioctl(dir.fd().get(), FS_IOC_FSGETXATTR, &attributes), "read the project of",
                 dir.path()));
  attributes.fsx_projid = project;
  attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
  return sys::check(ioctl(dir.fd().get(), FS_IOC_FSSETXATTR, &attributes), "set the project of",
                    dir.path());
}

Result<> set_project_limits(const sys::Dir& dir, std::uint32_t project, tree::Space limits) {
  if (project == 0) return sys::fail_errno("set a quota on", dir.path(), EINVAL);
  if_dqblk quota{.dqb_bhardlimit = limits.bytes / QIF_DQBLKSIZE,
                 .dqb_ihardlimit = limits.inodes,
                 .dqb_valid = QIF_LIMITS};
  return sys::check(control_quota(dir, Q_SETQUOTA, project, &quota), "set a quota on", dir.path());
}

}  // namespace hutch::disk
