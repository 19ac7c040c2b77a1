#include "isolation/namespaces/capture.hpp"

#include <gtest/gtest.h>

#include <random>

namespace hutch::sandbox {
namespace {

TEST(Capture, KeepsTheHeadAndTailHoweverTheBytesArrive) {
  std::mt19937 chance(1);
  for (int round = 0; round < 500; ++round) {
    const std::size_t limit = 2 + chance() % 40;
    Capture capture(limit, nullptr, {}, "");
    std::string all;
    for (unsigned piece = chance() % 6; piece > 0; --piece) {
      std::string bytes(chance() % 30, ' ');
      for (char& letter : bytes) letter = static_cast<char>(chance());
      capture.append(bytes);
      all += bytes;
    }
    EXPECT_EQ(capture.truncated(), all.size() > limit);
    EXPECT_EQ(capture.text(), capture.truncated() ? all.erase(limit / 2, all.size() - limit) : all);
  }
}

}  // namespace
}  // namespace hutch::sandbox
