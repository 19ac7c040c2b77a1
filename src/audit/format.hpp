#pragma once

#include <array>
#include <cstddef>
#include <string_view>

/// What the log's writer and its readers agree on.
namespace hutch::audit {

/// A record's "v". A log that has never overflowed holds only the first, as it did in the releases
/// that knew no other.
enum class Format {
  Consecutive = 1,  ///< Its number is one more than that of the record before it in its file.
  Spread = 2,       ///< The numbers between the two belong to records in the log's other files.
};
inline constexpr Format kNewestFormat = Format::Spread;

inline constexpr const char* kLogFile = "audit.jsonl";
inline constexpr const char* kHeadFile = "audit.head";
inline constexpr const char* kLedgerFile = "audit.shares";

/// No record is longer, and no reader holds more of a line.
inline constexpr std::size_t kMaxLine = 1 << 20;

/// The most that a record's version, numbers, time and hash add to its members.
inline constexpr std::size_t kFrameSize = 192;

// In the order of the variant and the enumerations in event.hpp.
template <std::size_t Size>
using Names = std::array<std::string_view, Size>;
inline constexpr Names<7> kEventNames{"session", "policy",  "command_started", "command_ended",
                                      "file",    "network", "denial"};
inline constexpr Names<11> kSessionActions{"created", "started", "stopped", "snapshot",
                                           "restore", "fork",    "export",  "import",
                                           "commit",  "paused",  "resumed"};
inline constexpr Names<3> kPolicyReasons{"created", "tightened", "replaced"};
inline constexpr Names<3> kActivityKinds{"ran", "read", "blocked"};
inline constexpr Names<4> kFileActions{"upload", "write", "read", "remove"};

template <std::size_t Size, class Enumeration>
constexpr std::string_view name_of(const Names<Size>& names, Enumeration value) {
  return names[static_cast<std::size_t>(value)];
}

}  // namespace hutch::audit
