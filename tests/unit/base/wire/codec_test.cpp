#include <gtest/gtest.h>

#include "base/wire/messages.hpp"
#include "support/results.hpp"

namespace hutch::wire {
namespace {

using test::must;

TEST(Codec, RefusesEveryCutOfAMessage) {
  const std::string bytes =
      encode(Request(Start{.argv = {"a", ""}, .executables = {{"b"}}, .terminal = true}));
  EXPECT_EQ(encode(must(decode<Request>(bytes))), bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(decode<Request>(bytes.substr(0, size)));
  EXPECT_FALSE(decode<Request>(bytes + "x"));
  EXPECT_FALSE(decode<std::vector<std::string>>("\xff\xff\xff\xff"));
}

TEST(Codec, ALargeMessageKeepsItsDescriptors) {
  const auto [one, other] = must(sys::Socket::pair());
  const sys::Socket answer = must(request(one, std::string(3 << 20, 'x'), {STDIN_FILENO}));
  const auto [text, fds] = must(receive<std::string>(other, "the test"));
  EXPECT_EQ(text.size(), 3U << 20);
  EXPECT_EQ(fds.size(), 2U);
}

}  // namespace
}  // namespace hutch::wire
