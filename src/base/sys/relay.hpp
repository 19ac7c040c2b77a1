#pragma once

#include <cstdint>
#include <functional>

#include "base/sys/clock.hpp"
#include "base/sys/fd.hpp"

namespace hutch::sys {

struct Relayed {
  std::uint64_t forwards = 0;
  std::uint64_t backwards = 0;
};

/// Copies bytes both ways between two sockets, inside the kernel, until both directions have
/// ended, one fails, nothing moves for `idle`, or `may_go_on` says no.
Relayed relay(int one, int other, std::chrono::milliseconds idle,
              const std::function<bool(const Relayed&)>& may_go_on = {});

/// Blocks every signal in a thread of ours, so that the caller's signals reach the caller's
/// threads.
void block_signals();

}  // namespace hutch::sys
