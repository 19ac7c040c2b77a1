#pragma once

#include "base/sys/error.hpp"

/// Finding a distribution's kernel that can be a guest's.
namespace hutch::isolation::vm {

/// A place for kernels that are not installed, laid out as their packages are.
inline constexpr const char* kUnpackedKernels = "/var/lib/hutch-kernels";

struct Kernel {
  std::string image;    ///< The path of its vmlinuz.
  std::string modules;  ///< The directory that has its modules.order.
};

/// `chosen` is the key `vm.kernel`. Without it, this gives the newest kernel that will do.
Result<Kernel> find_kernel(const std::string& chosen);

/// The file of one of a kernel's modules, which may be compressed. It is empty if that module is
/// built in.
Result<std::string> find_module(const Kernel& kernel, std::string_view name);

/// The compressed kernel in the content of a vmlinuz, or nothing.
std::string_view payload_of(std::string_view image);

}  // namespace hutch::isolation::vm
