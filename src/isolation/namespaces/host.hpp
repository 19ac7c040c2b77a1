#pragma once

#include "hutch/host.hpp"
#include "isolation/cgroup/group.hpp"

namespace hutch::sandbox {

Result<std::string> helper_program(const Host& host, const std::string& name);

/// The pool that caps the host's sessions together, if it has a capacity.
std::optional<cgroup::Pool> pool_of(const Host& host);

/// Reads "memory=8GiB,pids=4096".
Result<> set_capacity(Host& host, std::string_view text);
std::string capacity_of(const Host& host);

/// Fails, naming them, if the kernel lacks features that hutch needs. It takes microseconds.
Result<> check_kernel();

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

}  // namespace hutch::sandbox
