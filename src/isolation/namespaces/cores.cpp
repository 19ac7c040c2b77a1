#include "isolation/namespaces/cores.hpp"

#include <sched.h>

#include <vector>

#include "base/sys/random.hpp"
#include "policy/environment.hpp"

namespace hutch::isolation::namespaces {

void send_to_other_cores(pid_t helper) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) < 0 || CPU_COUNT(&cores) < 2) return;
  CPU_CLR(sched_getcpu(), &cores);
  sched_setaffinity(helper, sizeof cores, &cores);
}

Result<> assign_cores(pid_t init, const Policy& policy) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) < 0) return {};
  // Thread pools size themselves by the cores that they see, whatever cpu.max says, and the strict
  // profile has no variables to tell them otherwise. So it shows them no more than they can use.
  if (policy.profile == Profile::Strict) {
    std::vector<int> usable;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &cores)) usable.push_back(core);
    }
    CPU_ZERO(&cores);
    std::size_t next = TRY(sys::random_number()) % usable.size();
    for (int left = policy::usable_cpus(policy); left > 0; --left)
      CPU_SET(usable[next++ % usable.size()], &cores);
  }
  return sys::check(sched_setaffinity(init, sizeof cores, &cores), "choose the sandbox's cores");
}

}  // namespace hutch::isolation::namespaces
