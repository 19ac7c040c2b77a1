#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace hutch::sys {

/// hutch-init runs under the filter that it gives to commands, but nobody watches it, so a
/// watched call would fail there, or wait for ever. The filter lets one through if its unused fifth
/// argument is this number. It is random for each sandbox, and 0 outside init. All that it can do
/// is hide a call.
inline std::uint64_t unwatched_mark = 0;

/// A system call of up to four arguments that the sandbox's tracer is not told of.
template <class A = long, class B = long, class C = long, class D = long>
long unwatched(long number, A first = 0, B second = 0, C third = 0, D fourth = 0) {
  return syscall(number, first, second, third, fourth, unwatched_mark, 0L);
}

}  // namespace hutch::sys
