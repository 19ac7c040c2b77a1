#include "base/sys/random.hpp"

#include <sys/random.h>

namespace hutch::sys {

Result<std::uint64_t> random_number() {
  std::uint64_t number = 0;
  TRY(check(retry([&] { return getrandom(&number, sizeof number, 0); }), "get random bytes"));
  return number;
}

Result<std::string> random_name() {
  std::uint64_t bits = TRY(random_number());
  std::string name(12, '0');
  for (char& digit : name) {
    digit = "0123456789abcdef"[bits & 0xf];
    bits >>= 4;
  }
  return name;
}

}  // namespace hutch::sys
