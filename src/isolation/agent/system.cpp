#include "isolation/agent/system.hpp"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <termios.h>

#include <csignal>
#include <thread>

#include "base/sys/text.hpp"

namespace hutch::isolation::vm {
namespace {

Result<> load_modules() {
  const sys::Dir modules = TRY(sys::Dir::open(kModules));
  std::vector<sys::Dir::Entry> entries = TRY(modules.entries());
  std::ranges::sort(entries, {}, &sys::Dir::Entry::name);
  for (const sys::Dir::Entry& entry : entries) {
    const sys::Fd file = TRY(modules.open_file(entry.name, O_RDONLY));
    TRY(sys::check(syscall(SYS_finit_module, file.get(), "", 0), "load the module", entry.name));
    TRY(modules.remove_file(entry.name));
  }
  return {};
}

Result<> mount_on(const char* place, const char* type, const char* source, unsigned long flags = 0,
                  const std::string& options = {}) {
  mkdir(place, 0755);
  return sys::check(mount(source, place, type, flags, options.c_str()), "mount", place);
}

/// A sandbox cannot pivot away from the kernel's first root, but it can from a mount on top of it.
Result<> cover_first_root() {
  TRY(mount_on("/top", nullptr, "/", MS_BIND));
  TRY(sys::check(chdir("/top"), "enter", "/top"));
  TRY(sys::check(mount(".", "/", nullptr, MS_MOVE, nullptr), "move the root"));
  return sys::check(chroot("."), "change the root");
}

Result<> mount_all() {
  TRY(mount_on("/dev", "devtmpfs", "devtmpfs"));
  TRY(mount_on("/proc", "proc", "proc"));
  TRY(mount_on("/sys", "sysfs", "sysfs"));
  TRY(mount_on("/sys/fs/cgroup", "cgroup2", "cgroup2"));
  const std::string shared = "trans=virtio,version=9p2000.L,msize=512000,cache=";
  TRY(mount_on(kCachedRoot, "9p", kCachedRoot + 1, MS_RDONLY, shared + "loose"));
  // Every write then reaches the host before it returns, and the host's own are seen at once. From
  // Linux 6.4 on that takes the second option, which earlier kernels ignore.
  return mount_on(kLiveRoot, "9p", kLiveRoot + 1, 0, shared + "mmap,directio");
}

/// The kernel sizes these by its memory. The session's limits are to be what commands run into.
Result<> lift_limits() {
  TRY(sys::write_control("/proc/sys/vm/overcommit_memory", "1"));
  TRY(sys::write_control("/proc/sys/kernel/threads-max", "1000000"));
  TRY(sys::write_control("/proc/sys/fs/file-max", "100000000"));
  sys::raise_descriptor_limit();
  return {};
}

/// The port appears, and is then connected, a moment after its driver has been loaded. It is opened
/// only once: the host then starts to send, and closing the port would discard what had come.
Result<sys::Fd> open_link() {
  sys::Fd port;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const auto ports = TRY(TRY(sys::Dir::open("/sys/class/virtio-ports")).entries());
    if (!port && !ports.empty())
      port = sys::Fd::open("/dev/" + ports[0].name, O_RDWR | O_NONBLOCK).value_or(sys::Fd());
    pollfd state{port.get(), POLLOUT, 0};
    if (poll(&state, 1, 0) > 0 && (state.revents & POLLHUP) == 0) return port;
  }
}

}  // namespace

Result<sys::Fd> bring_system_up() {
  (void)std::signal(SIGPIPE, SIG_IGN);
  TRY(load_modules());
  TRY(cover_first_root());
  TRY(mount_all());
  TRY(lift_limits());
  return open_link();
}

void set_clock(std::chrono::nanoseconds time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const timespec now{seconds.count(), (time - seconds).count()};
  clock_settime(CLOCK_REALTIME, &now);
}

void correct_clock(std::chrono::nanoseconds time) {
  // The request may have waited on its way, so a clock that seems a little ahead may be right.
  const auto ahead = std::chrono::system_clock::now().time_since_epoch() - time;
  if (ahead < -std::chrono::milliseconds(200) || ahead > std::chrono::seconds(30)) set_clock(time);
}

Result<> add_entropy(std::span<const std::uint64_t> numbers) {
  const sys::Fd pool = TRY(sys::Fd::open("/dev/random", O_WRONLY));
  for (const std::uint64_t number : numbers) {
    // This is the layout of `rand_pool_info`.
    const struct {
      int bits, bytes;
      std::uint64_t content;
    } addition{64, sizeof number, number};
    TRY(sys::check(ioctl(pool.get(), RNDADDENTROPY, &addition), "seed the random generator"));
  }
  return {};
}

void power_off(const Error& error) {
  (void)sys::write_all(STDERR_FILENO, "hutch-agent: " + error.message + "\n", {});
  // Outside a guest, someone has run this program by hand.
  if (getpid() != 1) _exit(125);
  tcdrain(STDERR_FILENO);
  reboot(RB_AUTOBOOT);
  _exit(125);
}

}  // namespace hutch::isolation::vm
