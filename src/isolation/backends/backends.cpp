#include "isolation/backends/backends.hpp"

#include "isolation/namespaces/machine.hpp"

namespace hutch::isolation {

Result<sys::Local<Machine>> begin_machine(const Host& host) {
  return TRY(namespaces::Machine::begin(host));
}

Result<std::shared_ptr<Guest>> join(Handover handover) {
  return TRY(namespaces::Guest::join(std::move(handover)));
}

void sweep_host() {
  if (const Result<cgroup::Place> place = cgroup::locate()) cgroup::sweep_with_pools(place->nodes);
}

}  // namespace hutch::isolation
