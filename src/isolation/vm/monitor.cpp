#include "isolation/vm/monitor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "base/sys/child.hpp"
#include "base/sys/installation.hpp"
#include "base/sys/text.hpp"
#include "isolation/channel/messages.hpp"
#include "isolation/vm/boot_files.hpp"
#include "policy/environment.hpp"

namespace hutch::isolation::vm {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

/// QEMU cannot map more memory than the host has.
std::uint64_t memory_of_guest(const Limits& limits) {
  const auto of_host = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return policy::memory_of_guest(std::min(limits.memory, of_host / 8 * 7));
}

/// An emulated guest has the host's time-stamp counter. With no HPET, its kernel often fails to
/// measure the rate of that, and then hangs.
std::uint64_t counter_kilohertz() {
#ifdef __x86_64__
  // Of several readings, the one that took the least time was not interrupted.
  const auto read = [] {
    std::tuple<sys::Clock::duration, sys::Instant, std::uint64_t> best{
        std::chrono::hours(1), {}, 0};
    for (int attempt = 0; attempt < 16; ++attempt) {
      const sys::Instant before = sys::Clock::now();
      const std::uint64_t count = __builtin_ia32_rdtsc();
      best = std::min(best, {sys::Clock::now() - before, before, count});
    }
    return best;
  };
  const auto [first_length, began, first] = read();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const auto [last_length, ended, last] = read();
  const std::chrono::duration<double, std::milli> time = ended - began;
  return static_cast<std::uint64_t>(static_cast<double>(last - first) / time.count());
#else
  return 0;
#endif
}

/// Each option after the first three leaves out a slow step that this machine has no use for.
std::string kernel_options(Accelerator accelerator) {
  std::string options =
      "console=ttyS0 panic=-1 reboot=t quiet pci=off swiotlb=noforce no_timer_check "
      "cryptomgr.notests";
  if (accelerator == Accelerator::Emulate)
    options += " tsc=reliable tsc_early_khz=" + std::to_string(counter_kilohertz());
  return options;
}

}  // namespace

Result<std::string> find_monitor() {
  return sys::find_tool("qemu-system-x86_64").map_error([](Error error) {
    error.hint = "Install QEMU. On Debian and Ubuntu, its package is qemu-system-x86.";
    return error;
  });
}

Result<> check_kvm() {
  const Result<sys::Fd> device = sys::Fd::open(kKvm, O_RDWR);
  if (device) return {};
  return sys::fail(
      ErrorCode::HostNotReady, "KVM is not available: " + device.error().message,
      device.error().system_error == EACCES
          ? "Run " + sys::setup_command({"--isolation", "vm"}) + ", and log in again."
          : "Turn virtualisation on in the firmware, or nested virtualisation on a cloud machine. "
            "In a container, add --device /dev/kvm.");
}

Limits limits_of_monitor(const Limits& session) {
  Limits limits = session;
  limits.memory = memory_of_guest(session) + policy::kMemoryOfMonitor;
  // It has a thread for each CPU, and up to 64 for files.
  limits.pids = 96 + policy::usable_cpus({.limits = session});
  return limits;
}

std::vector<std::string> relay_arguments(const std::string& monitor, const Policy& policy) {
  const bool emulates = policy.vm.accelerator == Accelerator::Emulate;
  const std::string boot = kBootFiles + std::string("/");
  std::vector<std::string> arguments{kRelay,
                                     std::to_string(policy.limits.file_size),
                                     monitor,
                                     "-nodefaults",
                                     "-no-user-config",
                                     "-no-reboot"};
  const auto add = [&](const char* option, const std::string& value) {
    arguments.insert(arguments.end(), {option, value});
  };
  add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny");
  add("-machine", "microvm,rtc=on,mem-merge=off,dump-guest-core=off");
  // With one accelerator named, QEMU fails instead of falling back to another.
  add("-accel", emulates ? "tcg,tb-size=64" : "kvm");
  add("-cpu", emulates ? "max,la57=off" : "host,vmx=off,svm=off");
  add("-smp", std::to_string(policy::usable_cpus(policy)));
  add("-m", std::to_string(memory_of_guest(policy.limits) / kMiB));
  add("-display", "none");
  add("-serial", "stdio");
  add("-kernel", boot + kKernelFile);
  add("-initrd", boot + kInitramfsFile);
  add("-append", kernel_options(policy.vm.accelerator));
  add("-global", "virtio-mmio.force-legacy=false");
  for (const std::string tag : {kCachedRoot + 1, kLiveRoot + 1}) {
    add("-fsdev",
        "local,id=" + tag + ",path=" + wire::kSessionRoot + ",security_model=none,multidevs=remap");
    add("-device", "virtio-9p-device,fsdev=" + tag + ",mount_tag=" + tag);
  }
  add("-chardev", "socket,id=link,fd=3");
  add("-device", "virtio-serial-device,max_ports=2");
  add("-device", "virtserialport,chardev=link");
  add("-device", "virtio-balloon-device,free-page-reporting=on");
  return arguments;
}

}  // namespace hutch::isolation::vm
