#pragma once

#include "isolation/channel/messages.hpp"

/// What a guest's first process has to do, that a distribution's boot scripts would.
namespace hutch::isolation::vm {

/// Loads the modules and mounts the filesystems. Gives the non-blocking link to the host.
Result<sys::Fd> bring_system_up();

/// A guest may have no other source of randomness.
Result<> add_entropy(std::span<const std::uint64_t> numbers);
void set_clock(std::chrono::nanoseconds time);

/// Sets it only if it is clearly wrong, as after the host has slept.
void correct_clock(std::chrono::nanoseconds time);

/// Ends the guest, and so its monitor, with `error` as its last words.
[[noreturn]] void power_off(const Error& error);

}  // namespace hutch::isolation::vm
