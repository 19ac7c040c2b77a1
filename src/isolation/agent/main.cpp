// hutch-agent is the first process of a virtual machine.

#include "isolation/agent/agent.hpp"
#include "isolation/agent/system.hpp"

int main() {
  using namespace hutch;
  using namespace isolation::vm;
  if (getpid() != 1) power_off({.message = "it is started by a guest's kernel, not by hand"});
  Result<sys::Fd> link = bring_system_up();
  power_off(link ? Agent(*std::move(link)).serve().error() : link.error());
}
