#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/sys/clock.hpp"

namespace hutch::sys {

/// Holds this process to a share of a core, for a helper that works on commands' behalf but must
/// stay outside their cgroup. It is thread-safe.
class Pacer {
 public:
  /// In thousandths of a core. With 0 there is no limit.
  void set_share(std::uint32_t millicores) { millicores_ = millicores; }

  /// Sleeps until the CPU time that the process has used is within its share.
  void pace();

 private:
  std::atomic<std::uint32_t> millicores_ = 0;
  std::mutex mutex_;
  std::chrono::nanoseconds counted_{0};  ///< The process's CPU time at the last call.
  Instant paid_at_;                      ///< When that time will have been earned.
};

}  // namespace hutch::sys
