#pragma once

#include <unistd.h>

#include "session/protocol.hpp"
#include "session/store.hpp"

namespace hutch::session {

/// Whether the sandbox is paused, given that it is running.
inline bool has_paused_mark(const Store& store) {
  return faccessat(store.dir().fd().get(), kPausedMark, F_OK, 0) == 0;
}

}  // namespace hutch::session
