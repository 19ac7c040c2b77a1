#pragma once

#include <sys/user.h>

#include <cstdint>

#include "init/trusted.hpp"

namespace hutch::init {

/// A copy of the registers of a traced thread that is stopped at a system call.
class Registers {
 public:
  static Result<Registers> of(pid_t thread, const Trusted& trusted);

  /// Gives the copy back to the thread.
  Result<> store() const;

  /// Gives the copy back to a thread that is entering or leaving a call, as the call `number`.
  Result<> store_as(long number);

  unsigned long long& argument(int index);
  unsigned long long& result();
  [[nodiscard]] std::uint64_t stack_pointer() const;

  /// Steps back over the instruction that made the call, so that the thread makes it again.
  void repeat_call();

 private:
  Registers(pid_t thread, const Trusted& trusted) : thread_(thread), trusted_(trusted) {}
  Result<> transfer(long request, long set, const void* data, std::size_t size) const;

  pid_t thread_;
  const Trusted& trusted_;
  user_regs_struct values_{};
};

}  // namespace hutch::init
