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

/// A hierarchy that only limits CPU has nothing to count by command.
bool has_leaves(const Node& node) { return node.controllers != kCpu; }

/// The whole of a control file, or the value of its line `key`.
std::optional<std::uint64_t> read_count(const sys::Fd& file, std::string_view key = {}) {
  std::array<char, 512> buffer;
  const ssize_t size = pread(file.get(), buffer.data(), buffer.size(), 0);
  if (size < 0) return std::nullopt;
  const std::string_view text(buffer.data(), size);
  return sys::to_integer(key.empty() ? text : sys::field(text, key).value_or(""));
}

void remove_leaf(std::span<const Node> work, const std::string& name) {
  for (std::size_t index = work.size(); index-- > 0;) {
    if (has_leaves(work[index])) unlinkat(work[index].dir.fd().get(), name.c_str(), AT_REMOVEDIR);
  }
}

/// Under v1, a process joins a cgroup only through a file that its own user or the real root
/// opened. So root of a container takes `uid` as this thread's effective uid while it opens one.
Result<sys::Fd> open_tasks_as(uid_t uid, const sys::Dir& dir, const std::string& path) {
  const uid_t own = geteuid();
  const int dumpable = prctl(PR_GET_DUMPABLE);
  // These are raw calls, as libc's wrapper would change every thread.
  TRY(sys::check(syscall(SYS_setresuid, -1, uid, -1), "act as the sandbox's user"));
  setfsuid(own);
  Result<sys::Fd> file = dir.open_file(path, O_WRONLY);
  TRY(sys::check(syscall(SYS_setresuid, -1, own, -1), "stop acting as the sandbox's user"));
  if (dumpable == 1) prctl(PR_SET_DUMPABLE, 1);
  return file;
}

}  // namespace

Leaf::Leaf(Leaf&& other) noexcept
    : work_(other.work_),
      unified_(other.unified_),
      name_(std::exchange(other.name_, {})),
      opener_(other.opener_),
      members_(std::move(other.members_)),
      pids_max_(std::move(other.pids_max_)),
      entries_(std::move(other.entries_)),
      cpu_(std::move(other.cpu_)),
      peak_(std::move(other.peak_)),
      memory_events_(std::move(other.memory_events_)),
      pids_events_(std::move(other.pids_events_)),
      taken_(other.taken_) {}

Leaf::~Leaf() {
  if (!name_.empty()) remove_leaf(work_, name_);
}

Result<Leaf> Leaf::create(std::span<const Node> work, bool unified, uid_t uid) {
  Leaf leaf(work, unified, TRY(sys::claimed_name(kLeafPrefix)));
  for (const Node& node : work) {
    if (!has_leaves(node)) continue;
    TRY(node.dir.make_dir(leaf.name_, 0755));
    // Programs read their limits here, and the caller's umask may have closed it to another user.
    if (uid != geteuid() && (node.controllers & kMemory) != 0) {
      TRY(sys::check(fchmodat(node.dir.fd().get(), leaf.name_.c_str(), 0755, 0),
                     "set the mode of a cgroup"));
    }
  }
  if (!unified && uid != geteuid() && !TRY(sys::is_real_root())) leaf.opener_ = uid;
  TRY(leaf.open_files());
  // Init opens this again to list the command's processes, and under v2 starts them in it.
  if (uid != geteuid() && unified) {
    TRY(sys::check(fchown(leaf.members_.get(), uid, -1), "delegate a cgroup"));
  }
  if (unified) leaf.take_counts();
  return leaf;
}

Result<Leaf> Leaf::open(std::span<const Node> work, bool unified, const std::string& name) {
  Leaf leaf(work, unified, name);
  TRY(leaf.open_files());
  return leaf;
}

Result<> Leaf::open_files() {
  for (const Node& node : work_) {
    const std::string prefix = has_leaves(node) ? name_ + "/" : "";
    const auto open = [&](const char* v2_name, const char* v1_name, int flags) {
      return node.dir.open_file(prefix + (unified_ ? v2_name : v1_name), flags);
    };
    if (unified_) entries_.push_back(TRY(node.dir.open_file(name_, O_RDONLY | O_DIRECTORY)));
    // A thread that moves itself through `tasks` skips the kernel's global lock.
    entries_.push_back(TRY(opener_ ? open_tasks_as(*opener_, node.dir, prefix + "tasks")
                                   : open("cgroup.procs", "tasks", O_WRONLY)));
    if ((node.controllers & kPids) != 0) {
      members_ = TRY(open("cgroup.procs", "cgroup.procs", O_RDONLY));
      pids_max_ = TRY(open("pids.max", "pids.max", O_WRONLY));
      pids_events_.push_back(TRY(open("pids.events", "pids.events", O_RDONLY)));
      // Newer kernels count a refused fork where the limit is, and older ones where the fork was.
      if (unified_) pids_events_.push_back(TRY(node.dir.open_file("pids.events", O_RDONLY)));
    }
    if ((node.controllers & kMemory) != 0) {
      memory_events_ = TRY(open("memory.events", "memory.oom_control", O_RDONLY));
      peak_ = open("memory.peak", "memory.max_usage_in_bytes", O_RDONLY).value_or(sys::Fd());
    }
    if ((node.controllers & kCpuUsage) != 0)
      cpu_ = TRY(open("cpu.stat", "cpuacct.usage", O_RDONLY));
  }
  return {};
}

std::vector<int> Leaf::descriptors() const {
  std::vector<int> fds{members_.get(), pids_max_.get()};
  for (const sys::Fd& entry : entries_) fds.push_back(entry.get());
  return fds;
}

void Leaf::park() {
  for (sys::Fd* file : {&members_, &pids_max_, &cpu_, &peak_, &memory_events_}) file->close();
  entries_.clear();
  pids_events_.clear();
}

Counts Leaf::take_counts() {
  if (!members_ && !open_files()) park();
  using std::chrono::microseconds;
  Counts total{.peak_memory = read_count(peak_),
               .oom_kills = read_count(memory_events_, "oom_kill").value_or(0)};
  if (const auto cpu = read_count(cpu_, unified_ ? "usage_usec" : "")) {
    total.cpu = microseconds(unified_ ? *cpu : *cpu / 1000);
  }
  for (const sys::Fd& events : pids_events_)
    total.refused_forks += read_count(events, "max").value_or(0);

  const Counts before = std::exchange(taken_, total);
  if (total.cpu) *total.cpu -= before.cpu.value_or(microseconds(0));
  total.oom_kills -= std::min(before.oom_kills, total.oom_kills);
  total.refused_forks -= std::min(before.refused_forks, total.refused_forks);
  return total;
}

std::uint32_t Leaf::peak_processes() const {
  for (const Node& node : work_) {
    if (const Result<sys::Fd> file = node.dir.open_file(name_ + "/pids.peak", O_RDONLY)) {
      return read_count(*file).value_or(0);
    }
  }
  return 0;
}

void sweep_leaves(std::span<const Node> work, std::span<const std::string> handed_over) {
  for (const Node& node : work) {
    for (const std::string& name : sys::abandoned(node.dir, kLeafPrefix)) {
      if (!sys::contains(handed_over, name)) (void)node.dir.remove_empty_dir(name);
    }
  }
}

}  // namespace hutch::cgroup
