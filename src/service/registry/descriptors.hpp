#pragma once

#include "base/sys/error.hpp"

/// This process's supply of file descriptors.
namespace hutch::registry {

/// The soft RLIMIT_NOFILE. It is read each time, since an operator may change it with prlimit.
std::size_t descriptor_limit();

/// How many more descriptors this process can open.
std::size_t free_descriptors();

/// Whether `error` says that the process or the host had no descriptor left.
bool is_descriptor_shortage(const Error& error);

/// The error that a client gets for such a shortage.
Error descriptor_shortage();

}  // namespace hutch::registry
