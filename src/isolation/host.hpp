#pragma once

#include "hutch/host.hpp"

namespace hutch::isolation {

Result<std::string> helper_program(const Host& host, const std::string& name);

/// Reads "memory=8GiB,pids=4096".
Result<> set_capacity(Host& host, std::string_view text);
std::string capacity_of(const Host& host);

/// Fails, naming them, if the kernel lacks features that hutch needs. It takes microseconds.
Result<> check_kernel();

}  // namespace hutch::isolation
