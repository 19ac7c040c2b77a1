#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "policy/syscalls/allowlist.hpp"
#include "policy/syscalls/numbers.hpp"

namespace hutch::syscalls {

enum class Arch : std::uint8_t { X8664, Aarch64 };

#if defined(__x86_64__)
inline constexpr Arch kNativeArch = Arch::X8664;
#elif defined(__aarch64__)
inline constexpr Arch kNativeArch = Arch::Aarch64;
#else
#error "hutch runs on x86-64 and aarch64"
#endif

/// The rule for each syscall number.
const std::array<Rule, kTableSize>& rules_for(Arch arch);

std::optional<int> number_of(std::string_view name, Arch arch = kNativeArch);

/// Empty for a number that has no name.
std::string_view name_of(int number, Arch arch = kNativeArch);

/// Every name that either architecture has.
std::vector<std::string_view> all_names();

/// Whether a policy may add the call called `name`, or already has it in full.
bool can_be_added(std::string_view name);

}  // namespace hutch::syscalls
