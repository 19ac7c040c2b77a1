#pragma once

#include "hutch/policy.hpp"

/// QEMU: what it needs of the host, what it may use, and how it is started.
namespace hutch::isolation::vm {

inline constexpr const char* kKvm = "/dev/kvm";

/// Where the monitor's sandbox has the boot files, and the relay.
inline constexpr const char* kBootFiles = "/boot";
inline constexpr const char* kRelay = "/relay";

Result<std::string> find_monitor();

/// Whether this user can open KVM. Only a boot shows that it works.
Result<> check_kvm();

/// The limits of the monitor's sandbox. They hold whatever the guest's kernel does.
Limits limits_of_monitor(const Limits& session);

/// The arguments of hutch-relay, which end with the monitor's.
std::vector<std::string> relay_arguments(const std::string& monitor, const Policy& policy);

}  // namespace hutch::isolation::vm
