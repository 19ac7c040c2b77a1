#include "isolation/cgroup/leaf.hpp"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/sys/claim.hpp"
#include "base/sys/ids.hpp"
#include "base/sys/text.hpp"

namespace hutch::cgroup {
namespace {

constexpr const char* kLeafPrefix = "command";

/// A hierarchy that only limits CPU, or only freezes, has nothing to count by command.
bool has_leaves(const Address& address) { return (address.controllers & ~(kCpu | kFreezer)) != 0; }

/// The whole of a control file, or the value of its line `key`.
std::optional<std::uint64_t> read_count(const sys::Fd& file, std::string_view key = {}) {
  std::array<char, 512> buffer;
  const ssize_t size = pread(file.get(), buffer.data(), buffer.size(), 0);
  if (size < 0) return std::nullopt;
  const std::string_view text(buffer.data(), size);
  return sys::to_integer(key.empty() ? text : sys::field(text, key).value_or(""));
}

/// Under v1, a process joins a cgroup only through a file that its own user or the real root
/// opened. So root of a container takes `uid` as this thread's effective uid while it opens one.
Result<sys::Fd> open_tasks_as(uid_t uid, const std::string& path) {
  const uid_t own = geteuid();
  const int dumpable = prctl(PR_GET_DUMPABLE);
  // These are raw calls, as libc's wrapper would change every thread.
  TRY(sys::check(syscall(SYS_setresuid, -1, uid, -1), "act as the sandbox's user"));
  setfsuid(own);
  Result<sys::Fd> file = sys::Fd::open(path, O_WRONLY);
  TRY(sys::check(syscall(SYS_setresuid, -1, own, -1), "stop acting as the sandbox's user"));
  if (dumpable == 1) prctl(PR_SET_DUMPABLE, 1);
  return file;
}

}  // namespace

Leaf::Leaf(Leaf&& other) noexcept
    : work_(other.work_),
      name_(std::exchange(other.name_, {})),
      opens_as_user_(other.opens_as_user_),
      for_init_(std::move(other.for_init_)),
      counters_(std::move(other.counters_)),
      taken_(other.taken_) {}

Leaf::~Leaf() {
  for (std::size_t index = name_.empty() ? 0 : work_->addresses.size(); index-- > 0;) {
    if (has_leaves(work_->addresses[index])) rmdir(path_in(work_->addresses[index]).c_str());
  }
}

std::string Leaf::path_in(const Address& address) const {
  return has_leaves(address) ? address.path + "/" + name_ : address.path;
}

Result<Leaf> Leaf::create(const Work& work) {
  Leaf leaf(work, TRY(sys::claimed_name(kLeafPrefix)));
  const bool for_another_user = work.uid != geteuid();
  for (const Address& address : work.addresses) {
    if (!has_leaves(address)) continue;
    const std::string path = leaf.path_in(address);
    TRY(sys::check(mkdir(path.c_str(), 0755), "create", path));
    // Programs read their limits here, and the caller's umask may have closed it to another user.
    if (for_another_user && (address.controllers & kMemory) != 0)
      TRY(sys::check(chmod(path.c_str(), 0755), "set the mode of", path));
    // Init opens this again to list the command's processes, and under v2 starts them in it.
    if (for_another_user && work.unified)
      TRY(sys::check(chown((path + "/cgroup.procs").c_str(), work.uid, -1), "delegate", path));
  }
  leaf.opens_as_user_ = !work.unified && for_another_user && !TRY(sys::is_real_root());
  return leaf;
}

void Leaf::open_early() {
  for_init_ = open_for_init().value_or(std::vector<sys::Fd>());
  (void)open_counters();
}

Result<std::vector<sys::Fd>> Leaf::open_for_init() {
  if (!for_init_.empty()) return std::exchange(for_init_, {});
  std::vector<sys::Fd> fds(2);
  for (const Address& address : work_->addresses) {
    const std::string path = path_in(address);
    if ((address.controllers & kPids) != 0) {
      fds[0] = TRY(sys::Fd::open(path + "/cgroup.procs", O_RDONLY));
      fds[1] = TRY(sys::Fd::open(path + "/pids.max", O_WRONLY));
    }
    if (work_->unified) fds.push_back(TRY(sys::Fd::open(path, O_RDONLY | O_DIRECTORY)));
    // A thread that moves itself through `tasks` skips the kernel's global lock.
    const std::string entry = path + (work_->unified ? "/cgroup.procs" : "/tasks");
    fds.push_back(
        TRY(opens_as_user_ ? open_tasks_as(work_->uid, entry) : sys::Fd::open(entry, O_WRONLY)));
  }
  return fds;
}

Result<> Leaf::open_counters() {
  if (counters_) return {};
  Counters counters;
  for (const Address& address : work_->addresses) {
    const auto open = [&](const char* v2_name, const char* v1_name) {
      return sys::Fd::open(path_in(address) + "/" + (work_->unified ? v2_name : v1_name), O_RDONLY);
    };
    if ((address.controllers & kPids) != 0) {
      counters.pids_events.push_back(TRY(open("pids.events", "pids.events")));
      // Newer kernels count a refused fork where the limit is, and older ones where the fork was.
      if (work_->unified) counters.pids_events.push_back(TRY(open("../pids.events", "")));
    }
    if ((address.controllers & kMemory) != 0) {
      counters.memory_events = TRY(open("memory.events", "memory.oom_control"));
      counters.peak = open("memory.peak", "memory.max_usage_in_bytes").value_or(sys::Fd());
    }
    if ((address.controllers & kCpuUsage) != 0)
      counters.cpu = TRY(open("cpu.stat", "cpuacct.usage"));
  }
  counters_ = std::move(counters);
  return {};
}

Counts Leaf::take_counts() {
  if (!open_counters()) return {};
  using std::chrono::microseconds;
  Counts total{.peak_memory = read_count(counters_->peak),
               .oom_kills = read_count(counters_->memory_events, "oom_kill").value_or(0)};
  if (const auto cpu = read_count(counters_->cpu, work_->unified ? "usage_usec" : "")) {
    total.cpu = microseconds(work_->unified ? *cpu : *cpu / 1000);
  }
  for (const sys::Fd& events : counters_->pids_events)
    total.refused_forks += read_count(events, "max").value_or(0);

  const Counts before = std::exchange(taken_, total);
  if (total.cpu) *total.cpu -= before.cpu.value_or(microseconds(0));
  total.oom_kills -= std::min(before.oom_kills, total.oom_kills);
  total.refused_forks -= std::min(before.refused_forks, total.refused_forks);
  return total;
}

std::uint32_t Leaf::peak_processes() const {
  for (const Address& address : work_->addresses) {
    if (const Result<sys::Fd> file = sys::Fd::open(path_in(address) + "/pids.peak", O_RDONLY))
      return read_count(*file).value_or(0);
  }
  return 0;
}

void sweep_leaves(const Work& work, std::span<const std::string> handed_over) {
  const Result<std::vector<Node>> nodes = open_all(work.addresses);
  if (!nodes) return;
  for (const Node& node : *nodes) {
    for (const std::string& name : sys::abandoned(node.dir, kLeafPrefix)) {
      if (!sys::contains(handed_over, name)) (void)node.dir.remove_empty_dir(name);
    }
  }
}

}  // namespace hutch::cgroup
