#include "policy/units.hpp"

#include <array>
#include <cmath>

#include "base/sys/text.hpp"

namespace hutch::policy {
namespace {

struct Unit {
  std::string_view spellings;  ///< The first is the one that is written.
  std::uint64_t worth;
};

constexpr auto kSizes = std::to_array<Unit>({{"TiB t tb ti", 1ULL << 40},
                                             {"GiB g gb gi", 1ULL << 30},
                                             {"MiB m mb mi", 1ULL << 20},
                                             {"KiB k kb ki", 1ULL << 10},
                                             {"B byte bytes", 1}});
constexpr auto kDurations = std::to_array<Unit>({{"d day days", 86'400'000},
                                                 {"h hr hour hours", 3'600'000},
                                                 {"m min mins minute minutes", 60'000},
                                                 {"s sec secs second seconds", 1000},
                                                 {"ms", 1}});
/// Up to here a double holds every whole number.
constexpr double kLargest = 1ULL << 53;

std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text = sys::trim(text.substr(taken.size()));
  return taken;
}

/// Takes a number and its unit off the front of `text`, which is in lower case.
std::optional<double> take_amount(std::string_view& text, const auto& units, double bare) {
  const Result<double> number = parse_number(take(text, "0123456789."));
  const std::string_view name = take(text, "abcdefghijklmnopqrstuvwxyz");
  if (!number) return std::nullopt;
  if (name.empty() && bare > 0) return *number * bare;
  for (const Unit& unit : units) {
    if (sys::contains(sys::split(sys::lower(unit.spellings), " "), name))
      return *number * unit.worth;
  }
  return std::nullopt;
}

std::string format_in(const auto& units, std::uint64_t amount) {
  const Unit* unit = units.begin();
  while (unit->worth > 1 && (amount == 0 || amount % unit->worth != 0)) ++unit;
  return std::to_string(amount / unit->worth).append(sys::split(unit->spellings, " ")[0]);
}

sys::Failure not_a(std::string_view kind, std::string_view text, std::string hint) {
  return sys::fail(ErrorCode::InvalidArgument, sys::quoted(text) + " is not a " + std::string(kind),
                   std::move(hint));
}

}  // namespace

Result<double> parse_number(std::string_view text) {
  text = sys::trim(text);
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (problem != std::errc{} || stop != end || !std::isfinite(number)) {
    return not_a("number", text, {});
  }
  return number;
}

Result<std::uint64_t> parse_size(std::string_view text) {
  const std::string lowered = sys::lower(sys::trim(text));
  std::string_view rest = lowered;
  const std::optional<double> bytes = take_amount(rest, kSizes, 1);
  if (!bytes || !rest.empty() || *bytes > kLargest) {
    return not_a("size", text, "Write a size such as 512M or 2GiB.");
  }
  return std::llround(*bytes);
}

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const std::string lowered = sys::lower(sys::trim(text));
  std::string_view rest = lowered;
  std::optional<double> total = take_amount(rest, kDurations, 1000);
  while (total && !rest.empty()) {
    const std::optional<double> more = take_amount(rest, kDurations, 0);
    total = more ? std::optional(*total + *more) : std::nullopt;
  }
  if (!total || *total > kLargest / 1e4) {
    return not_a("duration", text, "Write a duration such as 500ms, 30s, 2m or 1h.");
  }
  return std::chrono::milliseconds(std::llround(*total));
}

std::string format_size(std::uint64_t bytes) { return format_in(kSizes, bytes); }

std::string format_duration(std::chrono::milliseconds duration) {
  return format_in(kDurations, duration.count());
}

std::string format_number(double number) {
  std::array<char, 400> text;
  return {text.data(),
          std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr};
}

std::string approximate_size(std::uint64_t bytes) {
  const Unit* unit = kSizes.begin();
  while (unit->worth > std::max<std::uint64_t>(bytes, 1)) ++unit;
  const double tenths =
      std::round(10 * static_cast<double>(bytes) / static_cast<double>(unit->worth));
  return format_number(tenths / 10).append(" ").append(sys::split(unit->spellings, " ")[0]);
}

}  // namespace hutch::policy
