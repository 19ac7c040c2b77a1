#pragma once

#include <span>
#include <string>

#include "audit/event.hpp"

namespace hutch::audit {

/// Shorter values, such as "UTC" or "1", would match all over a command.
inline constexpr std::size_t kMinSecret = 8;

inline constexpr std::size_t kMaxCommand = 16 << 10;
inline constexpr std::size_t kMaxPolicy = 64 << 10;
inline constexpr std::size_t kMaxText = 4 << 10;    ///< A path, a target, a hint.
inline constexpr std::size_t kMaxList = 256 << 10;  ///< As JSON. Later items are only counted.

/// The members of the event's JSON object, each after a comma, with `secrets` hidden.
std::string encode(const Event& event, std::span<const std::string> secrets);

}  // namespace hutch::audit
