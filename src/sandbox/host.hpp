#pragma once

#include "cgroup/group.hpp"
#include "hutch/host.hpp"

namespace hutch::sandbox {

Result<std::string> helper_program(const Host& host, const std::string& name);

/// The pool that caps the host's sessions together, if it has a capacity.
std::optional<cgroup::Pool> pool_of(const Host& host);

/// Reads "memory=8GiB,pids=4096".
Result<> set_capacity(Host& host, std::string_view text);
std::string capacity_of(const Host& host);

Result<> check_kernel();

/// An error from starting a sandbox, with the fix for the host that fits it.
Error diagnose(Error error);

}  // namespace hutch::sandbox
