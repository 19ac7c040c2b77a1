#include "isolation/cgroup/usage.hpp"

#include <dirent.h>

#include <algorithm>

#include "base/sys/text.hpp"

namespace hutch::cgroup {
namespace {

/// The whole of a control file, or the value of its line `key`.
Result<std::uint64_t> number_in(const std::string& file, std::string_view key = {}) {
  const std::string text = TRY(sys::read_file(file));
  const auto number = sys::to_integer(key.empty() ? text : sys::field(text, key).value_or(""));
  if (!number) return sys::fail_errno("read", file, ENODATA);
  return *number;
}

Result<std::uint64_t> memory_in(const std::string& path, bool unified) {
  const std::uint64_t all =
      TRY(number_in(path + (unified ? "/memory.current" : "/memory.usage_in_bytes")));
  const std::uint64_t cache =
      TRY(number_in(path + "/memory.stat", unified ? "inactive_file" : "total_inactive_file"));
  return all - std::min(all, cache);
}

/// `pids.current` would count threads and zombies too.
Result<std::uint64_t> processes_in(const std::string& path) {
  std::uint64_t count = 0;
  for (const sys::Dir::Entry& entry : TRY(TRY(sys::Dir::open(path)).entries())) {
    if (entry.type != DT_DIR) continue;
    // The command may have ended, and its cgroup gone.
    const std::string file = path + "/" + entry.name + "/cgroup.procs";
    count += std::ranges::count(sys::read_file(file, SIZE_MAX).value_or(""), '\n');
  }
  return count;
}

}  // namespace

Result<Totals> read_totals(const Work& work) {
  Totals totals;
  for (const auto& [path, controllers] : work.addresses) {
    if ((controllers & kMemory) != 0) totals.memory = TRY(memory_in(path, work.unified));
    if ((controllers & kPids) != 0) totals.processes = TRY(processes_in(path));
    if ((controllers & kCpuUsage) == 0) continue;
    totals.cpu =
        std::chrono::microseconds(work.unified ? TRY(number_in(path + "/cpu.stat", "usage_usec"))
                                               : TRY(number_in(path + "/cpuacct.usage")) / 1000);
  }
  return totals;
}

}  // namespace hutch::cgroup
