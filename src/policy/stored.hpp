#pragma once

#include "hutch/policy.hpp"

/// The text in which a session keeps its policy. It spells out every key and escapes some
/// characters, so it can be larger than the file that the policy came from.
namespace hutch::policy {

/// The largest that is written. It has to fit in one message to the proxy or to init.
inline constexpr std::size_t kMaxStored = 8 << 20;

/// The largest that is read. Earlier releases put no limit on what they wrote.
inline constexpr std::size_t kMaxStoredToRead = 64 << 20;

/// Fails unless `from_stored` can read the text back.
Result<std::string> to_stored(const Policy& policy);

/// Reads text that hutch wrote, without the limits that apply to a user's file.
Result<Policy> from_stored(std::string_view toml);

}  // namespace hutch::policy
