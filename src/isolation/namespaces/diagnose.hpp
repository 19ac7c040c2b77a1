#pragma once

#include "hutch/error.hpp"

/// Why a host cannot make a sandbox, and how to fix it.
namespace hutch::isolation::namespaces {

/// Whether this process has a PID namespace other than the host's.
bool in_container();

bool apparmor_restricts_namespaces();

inline constexpr const char* kAppArmorFixForContainers =
    "The host's AppArmor restricts user namespaces, as on Ubuntu 24.04, even for root in a "
    "container. The fix is on the host: load a profile that has the rule `userns,` and start the "
    "container with --security-opt apparmor=PROFILE, or lift the restriction for all programs with "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. Docker also needs "
    "--security-opt seccomp=unconfined.";

/// An error from starting a sandbox, with the fix for the host that fits it.
Error diagnose(Error error);

}  // namespace hutch::isolation::namespaces
