#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "audit/format.hpp"
#include "audit/lines.hpp"
#include "base/sys/fd.hpp"

namespace hutch::audit {

/// The hash of the pieces joined together, in hexadecimal.
std::string sha256(std::initializer_list<std::string_view> pieces);

/// A record's place in the chain. The default is the place before the first.
struct Link {
  std::uint64_t sequence = 0;
  std::string hash = std::string(64, '0');

  bool operator==(const Link&) const = default;
};

/// The line of the record that follows `link`, which becomes that record's link. `members` are
/// JSON, each after a comma. `torn` counts the torn lines between the two records.
std::string extend(Link& link, Format format, std::uint64_t sequence, std::uint64_t torn,
                   std::string_view members);

/// The parts of a record that the chain needs. They are found by position, with no JSON parser.
struct Sealed {
  Format format = Format::Consecutive;
  Link link;
  std::uint64_t torn = 0;
  std::string_view hashed;

  static std::optional<Sealed> from(std::string_view line);
  [[nodiscard]] bool is_numbered_after(const Link& previous) const;
  [[nodiscard]] bool is_hashed_after(const Link& previous) const;
};

/// Whether `line`, which is no record, is what an interrupted append after `previous` leaves.
bool is_torn(const Line& line, const Link& previous);

/// The side file: where the chain ended after the last append. It is rewritten in place, within
/// one sector, so a crash leaves the old one or the new one.
struct Head {
  Link link;
  std::uint64_t log_size = 0;

  /// Gives nothing if the file's text is not a head.
  static Result<std::optional<Head>> read(const sys::Fd& file, std::string_view name);
  Result<> write(const sys::Fd& file, std::string_view name) const;
};

}  // namespace hutch::audit
