#pragma once

#include <span>
#include <string>

#include "audit/event.hpp"

namespace hutch::audit {

inline constexpr std::size_t kMaxCommand = 16 << 10;
inline constexpr std::size_t kMaxPolicy = 64 << 10;
inline constexpr std::size_t kMaxText = 4 << 10;  ///< A path, a target, a hint.
inline constexpr std::size_t kMaxMethod = 32;
inline constexpr std::size_t kMaxHost = 255;
inline constexpr std::size_t kMaxRequestText = 1 << 10;  ///< A request's path, or a denial.
inline constexpr std::size_t kMaxList = 256 << 10;       ///< As JSON. Later items are only counted.

/// The members of the event's JSON object, each after a comma, with `secrets` hidden. Long texts
/// and lists are cut to the limits above, or further if the result would be larger than `room`.
std::string encode(const Event& event, std::span<const std::string> secrets, std::size_t room);

}  // namespace hutch::audit
