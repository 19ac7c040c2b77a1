#include "isolation/cgroup/limits.hpp"

#include <cmath>

#include "base/sys/text.hpp"

namespace hutch::cgroup {
namespace {

constexpr int kCpuPeriodMicroseconds = 100'000;

/// The file is absent where the kernel does not count swap, which matters only if there is some.
Result<> limit_swap(const sys::Dir& dir, const std::string& file, const std::string& value) {
  const Result<> set = dir.write_control(file, value);
  if (set || set.error().system_error != ENOENT) return set;
  if (sys::split(sys::read_file("/proc/swaps").value_or(""), "\n").size() <= 1) return {};
  return sys::fail(ErrorCode::HostNotReady, "this host has swap, and cgroups cannot limit it",
                   "Boot with swapaccount=1, or turn swap off.");
}

Result<> limit_memory(const sys::Dir& dir, std::uint64_t limit, bool unified) {
  const std::string bytes = std::to_string(limit);
  if (unified) {
    TRY(dir.write_control("memory.max", bytes));
    return limit_swap(dir, "memory.swap.max", "0");
  }
  // The second limit may never be below the first, so raising them takes the other order.
  const Result<> lowered = dir.write_control("memory.limit_in_bytes", bytes);
  if (!lowered && lowered.error().system_error == EBUSY) {
    return sys::fail(ErrorCode::SessionBusy, "the sandbox is using more memory than the new limit",
                     "Stop some of its commands first.");
  }
  TRY(limit_swap(dir, "memory.memsw.limit_in_bytes", bytes));
  return lowered ? lowered : dir.write_control("memory.limit_in_bytes", bytes);
}

bool has_lower_quota_above(const sys::Dir& dir, long quota) {
  for (std::string path = sys::parent_of(dir.path());
       path.size() > std::string_view(kMountPoint).size(); path = sys::parent_of(path)) {
    const auto number = [&](const char* file) {
      return sys::to_integer<long>(sys::read_file(path + file).value_or("")).value_or(-1);
    };
    const long above = number("/cpu.cfs_quota_us");
    if (above > 0 && above * kCpuPeriodMicroseconds <= quota * number("/cpu.cfs_period_us"))
      return true;
  }
  return false;
}

Result<> limit_cpu(const sys::Dir& dir, double cpus, bool unified) {
  const long quota = std::lround(cpus * kCpuPeriodMicroseconds);
  const Result<> set =
      dir.write_control(unified ? "cpu.max" : "cpu.cfs_quota_us", std::to_string(quota));
  // v1 refuses a quota larger than an ancestor's, which then is the tighter limit.
  if (!set && !unified && has_lower_quota_above(dir, quota)) return {};
  return set;
}

}  // namespace

Result<> apply(const Bounds& bounds, std::span<const Node> nodes, bool unified) {
  for (const auto& [dir, controllers] : nodes) {
    if (bounds.memory && (controllers & kMemory) != 0)
      TRY(limit_memory(dir, *bounds.memory, unified));
    if (bounds.cpus && (controllers & kCpu) != 0) TRY(limit_cpu(dir, *bounds.cpus, unified));
    if (bounds.pids && (controllers & kPids) != 0) {
      TRY(dir.write_control("pids.max", std::to_string(*bounds.pids)));
    }
  }
  return {};
}

}  // namespace hutch::cgroup
