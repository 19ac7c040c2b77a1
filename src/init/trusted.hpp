#pragma once

#include <linux/sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/wire/plan.hpp"

namespace hutch::init {

/// Makes the few calls that the filter allows to init alone, which it knows by a secret in the
/// last two arguments. The secret stays in init's memory, which commands cannot read.
class Trusted {
 public:
  explicit Trusted(const wire::Marks& marks) : marks_(marks) {}

  template <class A, class B, class C = long, class D = long>
  long call(long number, A first, B second, C third = 0, D fourth = 0) const {
    return syscall(number, first, second, third, fourth, marks_.trusted_low, marks_.trusted_high);
  }

  /// clone3(2), with the child calling `function`, which must not return. Negative on failure.
  /// libc has no wrapper, and a child on a new stack cannot return through syscall(3).
  long clone3(clone_args& arguments, int (*function)(void*), void* argument) const {
#if defined(__x86_64__)
    long result = SYS_clone3;
    register auto low asm("r8") = marks_.trusted_low;
    register auto high asm("r9") = marks_.trusted_high;
    asm volatile("syscall; test %%rax, %%rax; jnz 1f; mov %%rdx, %%rdi; call *%%rbx; 1:"
                 : "+a"(result)
                 : "D"(&arguments), "S"(sizeof arguments), "d"(argument), "b"(function), "r"(low),
                   "r"(high)
                 : "rcx", "r11", "cc", "memory");
    return result;
#else
    register auto result asm("x0") = reinterpret_cast<long>(&arguments);
    register auto size asm("x1") = sizeof arguments;
    register auto data asm("x2") = argument;
    register auto entry asm("x3") = function;
    register auto low asm("x4") = marks_.trusted_low;
    register auto high asm("x5") = marks_.trusted_high;
    register long number asm("x8") = SYS_clone3;
    asm volatile("svc #0; cbnz x0, 1f; mov x0, x2; blr x3; 1:"
                 : "+r"(result)
                 : "r"(size), "r"(data), "r"(entry), "r"(low), "r"(high), "r"(number)
                 : "memory");
    return result;
#endif
  }

 private:
  const wire::Marks& marks_;
};

}  // namespace hutch::init
