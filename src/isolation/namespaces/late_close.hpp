#pragma once

#include "base/sys/fd.hpp"

namespace hutch::isolation::namespaces {

/// Has the kernel close `fd` shortly, on a thread of its own, so that the caller does not wait for
/// what the last close sets off. If that cannot be arranged, it is closed now.
void close_in_background(sys::Fd fd);

}  // namespace hutch::isolation::namespaces
