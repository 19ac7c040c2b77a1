#pragma once

#include "base/sys/error.hpp"

namespace hutch::sys {

/// Whether the host ran out of descriptors or memory, or failed to read its disk. Such an error
/// says nothing about the file that was wanted, so it must not be reported as damage or absence.
inline bool is_transient(const Error& error) {
  const int number = error.system_error;
  return number == EMFILE || number == ENFILE || number == ENOMEM || number == EIO;
}

}  // namespace hutch::sys
