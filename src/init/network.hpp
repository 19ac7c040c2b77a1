#pragma once

#include "base/wire/plan.hpp"

namespace hutch::init {

/// Each is empty unless the plan calls for it.
struct Listeners {
  sys::Fd dns;    ///< UDP port 53. It learns the names that commands look up, and knows none.
  sys::Fd nscd;   ///< With loopback down, glibc's name cache socket is the only way to hear them.
  sys::Fd proxy;  ///< For the host's proxy to accept on.
};

Result<Listeners> set_up_network(const wire::Plan& plan);

}  // namespace hutch::init
