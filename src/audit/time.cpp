#include "audit/time.hpp"

#include <array>
#include <cstdio>

#include "base/sys/text.hpp"

namespace hutch::audit {

using namespace std::chrono;

Time now() { return floor<microseconds>(system_clock::now()); }

// Not gmtime_r, which reads the zone's file and takes a lock that a fork can inherit held.
std::string to_timestamp(Time time) {
  const sys_days midnight = floor<days>(time);
  const year_month_day date(midnight);
  const hh_mm_ss clock(time - midnight);
  std::array<char, 128> text;
  std::snprintf(text.data(), text.size(), "%04d-%02u-%02uT%02ld:%02ld:%02ld.%06ldZ",
                int{date.year()}, unsigned{date.month()}, unsigned{date.day()},
                clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                clock.subseconds().count());
  return text.data();
}

std::optional<Time> from_timestamp(std::string_view text) {
  if (text.size() != std::string_view("2031-04-09T14:03:27.052114Z").size()) return std::nullopt;
  const auto number = [&](std::size_t start, std::size_t size) {
    return sys::to_integer<unsigned>(text.substr(start, size)).value_or(0);
  };
  const sys_days date =
      year(static_cast<int>(number(0, 4))) / month(number(5, 2)) / day(number(8, 2));
  const Time time = date + hours(number(11, 2)) + minutes(number(14, 2)) + seconds(number(17, 2)) +
                    microseconds(number(20, 6));
  if (to_timestamp(time) != text) return std::nullopt;
  return time;
}

}  // namespace hutch::audit
