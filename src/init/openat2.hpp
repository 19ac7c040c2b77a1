#pragma once

#include <linux/seccomp.h>

#include "init/registers.hpp"
#include "init/thread.hpp"

/// A command's openat2(2) never runs, because its mode is in memory, where the filter cannot check
/// it for set-id bits. Init applies the call's `RESOLVE_` rules, and then has the same thread call
/// openat(2), which the filter checks as usual. Init opens no file on a command's behalf, so a
/// command that races with these steps gets nothing that it could not have opened itself.
namespace hutch::init {

/// The openat(2) that stands in for one openat2(2).
class PlainOpen {
 public:
  /// The error, if any, is the one that openat2 is to give.
  static Result<PlainOpen> from(const Thread& thread, const seccomp_data& call,
                                const Trusted& trusted);

  /// Changes the call as its thread enters it again. It fails if that is another call.
  Result<> begin(const Thread& thread, Registers registers);

  /// Puts the arguments back as the thread leaves, because a call must preserve them.
  Result<> end(Registers registers) const;

 private:
  seccomp_data call_{};
  std::uint64_t flags_ = 0;
  std::uint64_t mode_ = 0;
  std::string other_path_;  ///< Empty if the caller's own path leads to the right file.
};

}  // namespace hutch::init
