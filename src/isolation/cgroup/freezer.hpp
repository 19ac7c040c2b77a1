#pragma once

#include "base/sys/clock.hpp"
#include "isolation/cgroup/place.hpp"

namespace hutch::cgroup {

/// A cgroup that can be frozen: any under v2, or one in the freezer hierarchy under v1.
struct Freezer {
  std::string path;
  bool unified = false;

  /// The control file, and what is written to it.
  [[nodiscard]] std::string control() const {
    return path + (unified ? "/cgroup.freeze" : "/freezer.state");
  }
  [[nodiscard]] const char* frozen() const { return unified ? "1" : "FROZEN"; }
  [[nodiscard]] const char* thawed() const { return unified ? "0" : "THAWED"; }

  /// A process that is waiting for a disk freezes only when that wait ends. It runs none of its own
  /// code before then, so nothing is wrong if `deadline` comes first.
  void wait_until_frozen(sys::Instant deadline) const;

  /// It does nothing if the cgroup has gone.
  void thaw() const;
};

}  // namespace hutch::cgroup
