#pragma once

#include <cstdint>
#include <string>

#include "base/sys/error.hpp"

namespace hutch::sys {

/// From the kernel's generator, so fit for secrets.
Result<std::uint64_t> random_number();

/// Twelve random hexadecimal digits.
Result<std::string> random_name();

}  // namespace hutch::sys
