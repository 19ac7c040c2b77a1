#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "audit/event.hpp"

/// How `limits.audit` is divided between kinds of record, so that a flood of one kind can take no
/// room from another. A record goes into the main file, which is never cut, while its kind has room
/// there. After that it goes into the kind's overflow, which is two files that rotate.
namespace hutch::audit {

enum class Kind { Session, Commands, Blocked, Files, Requests, Refused };

struct Share {
  Kind kind;
  std::string_view name;
  std::string_view description;  ///< Completes "records of".
  std::uint64_t main_parts;
  std::uint64_t overflow_parts;  ///< For each of the two files.

  [[nodiscard]] std::string current_file() const { return file(".jsonl"); }
  [[nodiscard]] std::string old_file() const { return file(".old.jsonl"); }
  [[nodiscard]] std::string head_file() const { return file(".head"); }

 private:
  [[nodiscard]] std::string file(std::string_view suffix) const {
    return std::string("audit.").append(name).append(suffix);
  }
};

/// The limit is cut into this many equal parts. The shares leave two for the side files and for the
/// records that announce each overflow.
inline constexpr std::uint64_t kParts = 128;

/// In the order of `Kind`.
inline constexpr std::array<Share, 6> kShares{{
    {Kind::Session, "session", "the session and its policy", 6, 2},
    {Kind::Commands, "commands", "commands", 47, 8},
    {Kind::Blocked, "blocked", "blocked attempts", 12, 2},
    {Kind::Files, "files", "file transfers", 12, 2},
    {Kind::Requests, "requests", "allowed requests", 12, 2},
    {Kind::Refused, "refused", "refused requests", 3, 1},
}};

const Share& share_of(const Event& event);

/// The most that all kinds together may put in the main file.
std::uint64_t main_capacity(std::uint64_t limit);

}  // namespace hutch::audit
