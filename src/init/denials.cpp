#include "init/denials.hpp"

#include <fcntl.h>
#include <linux/audit.h>

#include <csignal>

#include "base/sys/text.hpp"
#include "base/sys/unwatched.hpp"
#include "init/named_path.hpp"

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
  return NamedPath(thread, dir, path, trusted).find();
}

/// On an image init can change any user's file, which the thread may be unable to do.
bool may_change_mode(const Thread& thread, uid_t owner) {
  if (geteuid() != 0) return true;
  const std::string status = sys::read_file(thread.proc("status")).value_or("");
  const auto users = sys::split(sys::field(status, "Uid:").value_or(""), "\t");
  return users.size() == 4 && (users[3] == "0" || sys::to_integer(users[3]) == owner);
}

/// Does a chmod that asks for a set-id bit: a directory gets it, and a file gets the other bits.
Result<> change_mode(const Thread& thread, const seccomp_data& call, const Trusted& trusted) {
  const int fd = static_cast<int>(call.args[0]);
  const bool at = call.nr == SYS_fchmodat;
  const sys::Fd file = TRY(
      call.nr == SYS_fchmod ? sys::Fd::open(thread.link_to(fd), O_PATH)
                            : open_for(thread, at ? fd : AT_FDCWD, call.args[at ? 1 : 0], trusted));
  auto mode = static_cast<mode_t>(call.args[at ? 2 : 1]);
  const struct stat status = TRY(file.status());
  if (!may_change_mode(thread, status.st_uid)) return sys::fail_errno("set a mode", {}, EPERM);
  if (!S_ISDIR(status.st_mode)) mode &= ~(S_ISUID | S_ISGID);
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

/// A process that was made with no exit signal is a private helper of its parent, such as
/// LeakSanitizer's. The parent is never told of its death, and would wait for it for ever.
std::optional<pid_t> parent_that_depends_on(pid_t process) {
  const std::string line = sys::read_file(Thread(process).proc("stat")).value_or("");
  // The fields after the program's name, of which proc_pid_stat(5) numbers the first 3.
  const auto fields = sys::split(std::string_view(line).substr(line.rfind(')') + 1), " ");
  constexpr std::size_t kParent = 4 - 3;
  constexpr std::size_t kExitSignal = 38 - 3;
  if (fields.size() <= kExitSignal || fields[kExitSignal] != "0") return std::nullopt;
  const pid_t parent = sys::to_integer<pid_t>(fields[kParent]).value_or(0);
  return parent > 1 ? std::optional(parent) : std::nullopt;
}

}  // namespace

bool is_native(const seccomp_data& call) {
  return call.arch == kOwnArch && static_cast<unsigned>(call.nr) < 0x40000000;
}

Answer answer_denial(const Thread& thread, const seccomp_data& call, Commands& commands,
                     const Trusted& trusted, bool kills) {
  const bool native = is_native(call);
  if (native && call.nr == SYS_openat2) {
    const Result<PlainOpen> open = PlainOpen::from(thread, call, trusted);
    return open ? Answer(*open) : open.error().system_error;
  }
  if (native && (call.nr == kChmod || call.nr == SYS_fchmod || call.nr == SYS_fchmodat)) {
    const Result<> changed = change_mode(thread, call, trusted);
    return changed ? 0 : changed.error().system_error;
  }
  Command* command = command_of(commands, thread.id());
  if (native && (call.nr == SYS_socket || call.nr == SYS_socketpair)) {
    if (command != nullptr) command->note(Seen::Family, {}, static_cast<int>(call.args[0]));
    return EAFNOSUPPORT;
  }
  // A program of another ABI could make no call at all, not even exit, so it is always killed.
  if (native && !kills) {
    if (command != nullptr) command->note(Seen::Syscall, {}, call.nr);
    return EPERM;
  }
  const std::optional<pid_t> parent = parent_that_depends_on(thread.id());
  if (parent) kill(*parent, SIGKILL);
  const pid_t process = kill_process(thread);
  if (command != nullptr) {
    command->note(Seen::Syscall, native ? "" : "another ABI", call.nr);
    command->note_denied(parent.value_or(process));
  }
  return EPERM;
}

}  // namespace hutch::init
