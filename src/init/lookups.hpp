#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "init/observer.hpp"

namespace hutch::init {

struct Question {
  std::string name;
  std::size_t end = 0;  ///< Where it ends in the query.
};

/// The first question of a DNS query.
std::optional<Question> parse_question(std::string_view query);

/// Hears the host names that commands look up. No lookup succeeds, and none leaves the sandbox.
class Lookups {
 public:
  explicit Lookups(Observer& observer) : observer_(observer) {}

  void answer_dns(const sys::Fd& socket);
  void answer_nscd(const sys::Fd& listener);

 private:
  Observer& observer_;
  std::pair<std::string, std::uint16_t> last_;  ///< A name, and the port that it came from.
};

}  // namespace hutch::init
