#pragma once

#include <cstdint>
#include <string>

#include "base/sys/dir.hpp"

namespace hutch::audit {

struct Verdict {
  std::uint64_t records = 0;
  std::uint64_t torn = 0;     ///< Lines that a crash cut short.
  std::uint64_t dropped = 0;  ///< Records that rotation has removed.
  std::string problem;        ///< Empty if the log is whole.

  /// The main file's last hash. Keep it elsewhere to detect a rewritten log.
  std::string head;
};

/// Checks the chain of the main file and of each overflow. If a file cannot be read, that is an
/// error and not a verdict.
Result<Verdict> check(const sys::Dir& session_dir);

}  // namespace hutch::audit
