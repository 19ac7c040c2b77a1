#include "init/denials.hpp"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include <csignal>

#include "init/thread.hpp"
#include "sys/text.hpp"
#include "sys/unwatched.hpp"

namespace hutch::init {
namespace {

using Seen = wire::Observation::Kind;

#ifdef __x86_64__
constexpr std::uint32_t kOwnArch = AUDIT_ARCH_X86_64;
constexpr int kChmod = SYS_chmod;
#else
constexpr std::uint32_t kOwnArch = AUDIT_ARCH_AARCH64;
constexpr int kChmod = -1;
#endif

/// Opens what `thread` means by a path. Init follows no magic link on a command's word, because
/// /proc/self would lead to init's own program and descriptors, which are the host's.
Result<sys::Fd> open_for(const Thread& thread, int dir, std::uint64_t address,
                         const Trusted& trusted) {
  const std::string path = TRY(thread.read_path(address));
  constexpr std::string_view kOwnFd = "/proc/self/fd/";
  if (path.starts_with(kOwnFd)) {
    const int fd = sys::to_integer<int>(path.substr(kOwnFd.size())).value_or(-1);
    return sys::Fd::open(thread.link_to(fd), O_PATH);
  }
  const sys::Fd start = TRY(sys::Fd::open(thread.link_to(dir), O_PATH));
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  return sys::Fd::adopt(trusted.call(SYS_openat2, start.get(), path.c_str(), &how, sizeof how), {});
}

/// Does a chmod that asks for a set-id bit: a directory gets it, and a file gets the other bits.
Result<> change_mode(const Thread& thread, const seccomp_data& call, const Trusted& trusted) {
  const int fd = static_cast<int>(call.args[0]);
  const bool at = call.nr == SYS_fchmodat;
  const sys::Fd file = TRY(
      call.nr == SYS_fchmod ? sys::Fd::open(thread.link_to(fd), O_PATH)
                            : open_for(thread, at ? fd : AT_FDCWD, call.args[at ? 1 : 0], trusted));
  auto mode = static_cast<mode_t>(call.args[at ? 2 : 1]);
  if (!S_ISDIR(TRY(file.status()).st_mode)) mode &= ~(S_ISUID | S_ISGID);
  const std::string path = file.proc_path();
  // With no set-id bit the filter may want to show the call to a tracer, so it needs that mark.
  const bool plain = (mode & (S_ISUID | S_ISGID)) == 0;
  return sys::check(plain ? sys::unwatched(SYS_fchmodat, AT_FDCWD, path.c_str(), mode)
                          : trusted.call(SYS_fchmodat, AT_FDCWD, path.c_str(), mode),
                    {});
}

/// With SIGSYS, as the kernel would, unless the process has arranged to survive that.
pid_t kill_process(const Thread& thread) {
  const std::string status = sys::read_file(thread.proc("status")).value_or("");
  const auto number = [&](std::string_view key, int base) {
    return sys::to_integer(sys::field(status, key).value_or(""), base).value_or(~0ULL);
  };
  const std::uint64_t handled =
      number("SigBlk:", 16) | number("SigIgn:", 16) | number("SigCgt:", 16);
  syscall(SYS_tkill, thread.id(), (handled >> (SIGSYS - 1) & 1) != 0 ? SIGKILL : SIGSYS);
  return static_cast<pid_t>(number("Tgid:", 10));
}

}  // namespace

void answer_denial(const sys::Fd& listener, Commands& commands, const Trusted& trusted) {
  seccomp_notif notice{};
  if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0) return;
  const Thread thread(static_cast<pid_t>(notice.pid));
  const seccomp_data& call = notice.data;
  const bool native = call.arch == kOwnArch && static_cast<unsigned>(call.nr) < 0x40000000;
  Command* command = command_of(commands, thread.id());

  seccomp_notif_resp answer{.id = notice.id, .error = -EPERM};
  if (native && (call.nr == kChmod || call.nr == SYS_fchmod || call.nr == SYS_fchmodat)) {
    const Result<> changed = change_mode(thread, call, trusted);
    answer.error = changed ? 0 : -changed.error().system_error;
  } else if (native && (call.nr == SYS_socket || call.nr == SYS_socketpair)) {
    answer.error = -EAFNOSUPPORT;
    if (command != nullptr) command->note(Seen::Family, {}, static_cast<int>(call.args[0]));
  } else {
    const pid_t process = kill_process(thread);
    if (command != nullptr) {
      command->note(Seen::Syscall, native ? "" : "another ABI", call.nr);
      command->note_denied(process);
    }
  }
  ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace hutch::init
