#pragma once

#include <chrono>
#include <functional>

#include "base/sys/fd.hpp"

namespace hutch::sys {

inline constexpr std::chrono::seconds kLockPatience{120};

/// Takes flock(2) on one of a session's files, and fails with `SessionBusy` once `patience` has
/// run out. While it waits it calls `check_wanted`, and gives up with any error from that.
Result<> lock_in_time(const Fd& file, int operation, std::string_view name,
                      const std::function<Result<>()>& check_wanted,
                      std::chrono::seconds patience = kLockPatience);

}  // namespace hutch::sys
