#pragma once

#include "host/step.hpp"
#include "hutch/host.hpp"

/// What a host needs for `isolation = "vm"`.
namespace hutch::host {

/// Boots a guest as `policy` would, and runs a command in it. Unless the policy asks for a virtual
/// machine, the check passes either way, and only says what it found.
Check check_virtual_machines(const Host& host, const Policy& policy);

/// `user` is empty for root alone.
Result<std::vector<Step>> plan_virtual_machines(const std::string& user);

}  // namespace hutch::host
