#include "init/openat2.hpp"

#include <fcntl.h>
#include <linux/openat2.h>

#include "base/sys/text.hpp"

namespace hutch::init {
namespace {

/// The other path is written below the thread's stack pointer, past the 128 bytes that a function
/// may use there. Go's stacks are sure to have only a few hundred bytes to spare.
constexpr std::size_t kRedZone = 128;
constexpr std::size_t kLongestOtherPath = 320;

sys::Failure refuse(int error) { return sys::fail_errno("open", {}, error); }

Result<open_how> read_how(const Thread& thread, const seccomp_data& call, const Trusted& trusted) {
  constexpr std::size_t kFirstSize = 24;
  constexpr std::size_t kPage = 4096;
  const std::uint64_t size = call.args[3];
  if (size < kFirstSize || size > kPage) return refuse(size > kPage ? E2BIG : EINVAL);
  const std::string bytes = thread.read(call.args[2], size);
  // The memory of a process that is not dumpable is closed to init.
  if (bytes.size() < size)
    return refuse(sys::Fd::open(thread.proc("mem"), O_RDONLY) ? EFAULT : ENOSYS);
  if (bytes.find_first_not_of('\0', kFirstSize) != std::string::npos) return refuse(E2BIG);
  open_how how{};
  bytes.copy(reinterpret_cast<char*>(&how), kFirstSize);
  if (how.flags > UINT32_MAX) return refuse(EINVAL);
  // The kernel judges the flags before it finds that there is neither a directory nor a path.
  trusted.call(SYS_openat2, -1L, "", &how, sizeof how);
  if (errno != ENOENT && errno != EBADF) return refuse(errno);
  return how;
}

/// Finds what a path names, without opening it. A magic link is never followed, because /proc/self
/// is init's here.
Result<sys::Fd> find(const sys::Fd& start, const std::string& path, const open_how& how,
                     const Trusted& trusted) {
  const bool exclusive = (how.flags & O_CREAT) != 0 && (how.flags & O_EXCL) != 0;
  const open_how look{.flags = O_PATH | O_CLOEXEC | (how.flags & (O_NOFOLLOW | O_DIRECTORY)) |
                               (exclusive ? O_NOFOLLOW : 0),
                      .resolve = how.resolve | RESOLVE_NO_MAGICLINKS};
  return sys::Fd::adopt(trusted.call(SYS_openat2, start.get(), path.c_str(), &look, sizeof look),
                        {});
}

/// Where a path leads when `start` stands for the root. The file itself need not exist yet.
Result<std::string> path_in_root(const sys::Fd& start, const std::string& path,
                                 const Result<sys::Fd>& found, const open_how& how,
                                 const Trusted& trusted) {
  if (found) return sys::read_link(found->proc_path());
  const std::size_t name = path.rfind('/') + 1;
  const sys::Fd parent = TRY(find(start, path.substr(0, name) + ".",
                                  {.flags = O_DIRECTORY, .resolve = how.resolve}, trusted));
  return TRY(sys::read_link(parent.proc_path())) + "/" + path.substr(name);
}

}  // namespace

Result<PlainOpen> PlainOpen::from(const Thread& thread, const seccomp_data& call,
                                  const Trusted& trusted) {
  const open_how how = TRY(read_how(thread, call, trusted));
  PlainOpen open;
  open.call_ = call;
  open.flags_ = how.flags;
  open.mode_ = how.mode;
  if (how.resolve == 0) return open;

  const std::string path = TRY(thread.read_path(call.args[1]));
  // With no such descriptor this stays invalid, and the kernel says whether that matters.
  const sys::Fd start =
      sys::Fd::open(thread.link_to(static_cast<int>(call.args[0])), O_PATH).value_or(sys::Fd());
  const auto can_open = [&](const Result<sys::Fd>& found) {
    return found || (found.error().system_error == ENOENT && (how.flags & O_CREAT) != 0);
  };
  const Result<sys::Fd> found = find(start, path, how, trusted);
  if (!can_open(found)) return sys::Failure(found.error());
  if ((how.resolve & RESOLVE_IN_ROOT) == 0 || sys::read_link(start.proc_path()) == "/") return open;

  // A path that stays beneath the directory means the same to openat. Any other is replaced.
  if (can_open(find(start, path, {.flags = how.flags, .resolve = RESOLVE_BENEATH}, trusted)))
    return open;
  open.other_path_ = TRY(path_in_root(start, path, found, how, trusted));
  open.flags_ |= O_NOFOLLOW;
  if (open.other_path_.size() >= kLongestOtherPath) return refuse(ENOSYS);
  return open;
}

Result<> PlainOpen::begin(const Thread& thread, Registers registers) {
  for (int index = 0; index < 4; ++index) {
    if (registers.argument(index) != call_.args[index]) return refuse(ENOSYS);
  }
  if (!other_path_.empty()) {
    const std::string_view bytes(other_path_.c_str(), other_path_.size() + 1);
    registers.argument(1) = registers.stack_pointer() - kRedZone - bytes.size();
    TRY(thread.write(registers.argument(1), bytes));
  }
  registers.argument(2) = flags_;
  registers.argument(3) = mode_;
  return registers.store_as(SYS_openat);
}

Result<> PlainOpen::end(Registers registers) const {
  for (int index = 1; index < 4; ++index) registers.argument(index) = call_.args[index];
  return registers.store_as(SYS_openat2);
}

}  // namespace hutch::init
