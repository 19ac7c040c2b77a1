#include "isolation/backends/backends.hpp"

#include "isolation/namespaces/machine.hpp"
#include "isolation/vm/machine.hpp"

namespace hutch::isolation {

Result<sys::Local<Machine>> begin_machine(const Host& host) {
  return TRY(namespaces::Machine::begin(host));
}

sys::Local<Machine> fit_machine(sys::Local<Machine> begun, const Host& host, const Policy& policy) {
  if (policy.isolation != Isolation::Vm) return begun;
  // The sandbox that has been begun becomes the monitor's.
  sys::Local<namespaces::Machine> box(&dynamic_cast<namespaces::Machine&>(*begun.release()));
  return sys::make_local<vm::Machine>(std::move(box), host);
}

Result<std::shared_ptr<Guest>> join(Handover handover) {
  if (vm::Guest::has_shared(handover)) return TRY(vm::Guest::join(std::move(handover)));
  return TRY(namespaces::Guest::join(std::move(handover)));
}

void sweep_host() {
  if (const Result<cgroup::Place> place = cgroup::locate()) cgroup::sweep_with_pools(place->nodes);
}

}  // namespace hutch::isolation
