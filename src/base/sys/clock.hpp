#pragma once

#include <algorithm>
#include <chrono>
#include <climits>

namespace hutch::sys {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;

inline constexpr Instant kNever = Instant::max();

/// The timeout that makes poll(2) return at `deadline`.
inline int poll_timeout(Instant deadline) {
  if (deadline == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<long>(left.count(), 0, INT_MAX));
}

inline std::chrono::microseconds since(Instant start) {
  return std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start);
}

}  // namespace hutch::sys
