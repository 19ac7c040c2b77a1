#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace hutch::syscalls {

enum class Rule : std::uint8_t {
  Deny,  ///< Whatever is not listed below.
  Allow,
  Absent,
  Forbidden,
  InitOnly,
  AbsentButForInit,
  Clone,
  Socket,
  Ioctl,
  SetLimit,
  ProcessLimit,
  Schedule,
  Priority,
  IoPriority,
  ModeIn1,
  ModeIn2,
  OpenFlagsIn1,
  OpenFlagsIn2,
  CreateModeIn1,
  CreateModeIn2,
  Addressed,
  SendTo,
  Pretended,
};

struct Group {
  Rule rule;
  std::string_view names;  ///< One that an architecture lacks is passed over there.
};

inline constexpr auto kAllowlist = std::to_array<Group>({
    // Descriptors that the process already holds.
    {Rule::Allow,
     "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
     "close_range dup dup2 dup3 pipe pipe2 fcntl flock fsync fdatasync sync syncfs sync_file_range "
     "ftruncate fallocate fadvise64 readahead sendfile splice tee copy_file_range cachestat"},
    // Paths. The mount table decides what exists, and what can be written.
    {Rule::Allow,
     "stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents "
     "getdents64 getcwd chdir fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat "
     "unlink unlinkat symlink symlinkat readlink readlinkat truncate umask utime utimes utimensat "
     "futimesat chown fchown lchown fchownat getxattr lgetxattr fgetxattr listxattr llistxattr "
     "flistxattr setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"},
    // The process's own memory, which the cgroup counts.
    {Rule::Allow,
     "brk mmap munmap mremap mprotect msync mincore madvise mlock mlock2 munlock mlockall "
     "munlockall membarrier memfd_create mbind get_mempolicy set_mempolicy mseal map_shadow_stack "
     "set_mempolicy_home_node pkey_alloc pkey_free pkey_mprotect"},
    // Processes, threads and signals, all inside the PID namespace.
    {Rule::Allow,
     "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgrp "
     "getpgid setpgid getsid setsid kill tkill tgkill pidfd_open pidfd_send_signal rt_sigaction "
     "rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo "
     "rt_sigsuspend sigaltstack pause restart_syscall set_tid_address set_robust_list "
     "get_robust_list rseq futex futex_waitv futex_wake futex_wait futex_requeue prctl arch_prctl "
     "personality uretprobe uprobe"},
    // Facts about scheduling.
    {Rule::Allow,
     "sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_getattr "
     "sched_get_priority_max "
     "sched_get_priority_min sched_rr_get_interval getpriority ioprio_get getcpu"},
    // Identity. Only the sandbox's own users and groups are mapped.
    {Rule::Allow,
     "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
     "setresuid setresgid setfsuid setfsgid setgroups capget capset"},
    // Time and events. Setting a clock takes a capability.
    {Rule::Allow,
     "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer "
     "setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete adjtimex "
     "clock_adjtime timerfd_create timerfd_settime timerfd_gettime poll ppoll select pselect6 "
     "epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 "
     "signalfd signalfd4 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch"},
    // Sockets and System V objects, which the network and IPC namespaces confine.
    {Rule::Allow,
     "bind listen accept accept4 shutdown getsockname getpeername getsockopt setsockopt recvfrom "
     "recvmsg recvmmsg shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd "
     "msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
    // Facts about the machine, and ways for a process to give up more.
    {Rule::Allow,
     "uname sysinfo times getrusage getrlimit getrandom seccomp landlock_create_ruleset "
     "landlock_add_rule landlock_restrict_self"},

    // Programs try these and fall back, so they get ENOSYS. Each hides its arguments from a
    // filter, draws on a host-wide pool, or is more of the kernel than ordinary work needs.
    {Rule::Absent,
     "io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents vmsplice kcmp "
     "name_to_handle_at memfd_secret process_vm_readv process_vm_writev process_madvise "
     "process_mrelease move_pages migrate_pages remap_file_pages fchmodat2 statmount listmount "
     "lsm_get_self_attr lsm_set_self_attr lsm_list_modules setxattrat getxattrat listxattrat "
     "removexattrat file_getattr file_setattr io_uring_setup io_uring_enter io_uring_register"},
    {Rule::AbsentButForInit, "clone3"},

    // Its mode is hidden from a filter, so it never runs. Init turns it into an openat.
    {Rule::InitOnly, "openat2"},

    // Denied like anything unlisted, and no policy can add them.
    {Rule::InitOnly, "ptrace"},
    {Rule::Forbidden,
     "mount umount2 pivot_root chroot open_tree open_tree_attr move_mount fsopen fsconfig fsmount "
     "fspick mount_setattr unshare setns bpf keyctl add_key request_key init_module finit_module "
     "delete_module kexec_load kexec_file_load open_by_handle_at pidfd_getfd"},

    // Allowed by their arguments; compile.cpp gives each test its reason.
    {Rule::Clone, "clone"},
    {Rule::Socket, "socket socketpair"},
    {Rule::Ioctl, "ioctl"},
    {Rule::SetLimit, "setrlimit"},
    {Rule::ProcessLimit, "prlimit64"},
    {Rule::Schedule, "sched_setaffinity sched_setparam sched_setscheduler sched_setattr"},
    {Rule::Priority, "setpriority"},
    {Rule::IoPriority, "ioprio_set"},
    {Rule::ModeIn1, "chmod fchmod"},
    {Rule::ModeIn2, "fchmodat"},
    {Rule::OpenFlagsIn1, "open"},
    {Rule::OpenFlagsIn2, "openat"},
    {Rule::CreateModeIn1, "creat mknod"},
    {Rule::CreateModeIn2, "mknodat"},

    // Allowed, and shown to the tracer first.
    {Rule::Addressed, "connect sendmsg sendmmsg"},
    {Rule::SendTo, "sendto"},
});

/// Absent calls that a policy cannot add either: each would get round one of the tests above.
inline constexpr std::string_view kNeverAdded =
    "io_uring_setup io_uring_enter io_uring_register fchmodat2 file_setattr process_vm_readv "
    "process_vm_writev";

/// On an image with one user, these do nothing and succeed, so that packages can be installed.
inline constexpr std::array kPretended{"chown",     "fchown",    "lchown",   "fchownat",
                                       "setuid",    "setgid",    "setreuid", "setregid",
                                       "setresuid", "setresgid", "setgroups"};

/// What `syscalls.debugging` allows. The kernel lets these reach only processes of the same PID
/// namespace that are dumpable, which init is not. It runs the filter after a tracer has changed a
/// call, so a tracer cannot get a denied call through.
inline constexpr std::array kForDebugging{"ptrace", "process_vm_readv", "process_vm_writev"};

}  // namespace hutch::syscalls
