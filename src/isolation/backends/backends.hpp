#pragma once

#include "hutch/host.hpp"
#include "isolation/machine.hpp"

/// The one place that chooses a kind of sandbox.
namespace hutch::isolation {

/// Begins the part of a start that needs no blueprint, which goes on while the caller draws one.
Result<sys::Local<Machine>> begin_machine(const Host& host);

/// Makes what `begin_machine` gave into the kind of sandbox that `policy` asks for.
sys::Local<Machine> fit_machine(sys::Local<Machine> begun, const Host& host, const Policy& policy);

/// Takes what `Guest::share` gave in another process.
Result<std::shared_ptr<Guest>> join(Handover handover);

/// Removes what the sandboxes of crashed owners left on the host.
void sweep_host();

}  // namespace hutch::isolation
