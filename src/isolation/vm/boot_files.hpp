#pragma once

#include "hutch/host.hpp"
#include "isolation/vm/kernel.hpp"

namespace hutch::isolation::vm {

inline constexpr const char* kKernelFile = "kernel";
inline constexpr const char* kInitramfsFile = "initramfs";

/// Gives a directory with those two files, which is made in HUTCH_HOME/vm when it is first needed.
/// It is a cache, and its name changes with the kernel and with hutch's own programs.
Result<std::string> prepare_boot_files(const Host& host, const Kernel& kernel);

}  // namespace hutch::isolation::vm
