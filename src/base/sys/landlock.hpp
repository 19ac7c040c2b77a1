#pragma once

#include <linux/landlock.h>

#include <cstdint>
#include <string>

#include "base/sys/fd.hpp"

namespace hutch::sys {

/// A set of Landlock rules: each kind of access that it handles is denied but where allowed.
class Ruleset {
 public:
  /// The kernel's Landlock version, or 0 if it has none.
  static int version();

  static Result<Ruleset> make(std::uint64_t handled);

  /// A path that is not there is passed over.
  Result<> allow(const std::string& path, std::uint64_t access) const;

  /// Binds the calling thread and its later children, for good. Returns as a system call does.
  [[nodiscard]] long enforce() const;

 private:
  explicit Ruleset(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace hutch::sys
