#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/sys/error.hpp"

namespace hutch::policy {

/// "512M", "512MiB" and "512 mb" are the same. A bare number is bytes.
Result<std::uint64_t> parse_size(std::string_view text);

/// "30s", "1.5m", "1h30m". A bare number is seconds.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

Result<double> parse_number(std::string_view text);

/// These are exact: they read back to the same value.
std::string format_size(std::uint64_t bytes);
std::string format_duration(std::chrono::milliseconds duration);
std::string format_number(double number);

/// "9.4 MiB", for people.
std::string approximate_size(std::uint64_t bytes);

}  // namespace hutch::policy
