#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace hutch::audit {

using Time = std::chrono::sys_time<std::chrono::microseconds>;

Time now();

/// "2031-04-09T14:03:27.052114Z"
std::string to_timestamp(Time time);
std::optional<Time> from_timestamp(std::string_view text);

}  // namespace hutch::audit
