#include "session/capture.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace hutch::session {
namespace {

TEST(Capture, KeepsTheHeadAndTailHoweverTheBytesArrive) {
  std::mt19937 chance(1);
  for (int round = 0; round < 500; ++round) {
    const std::size_t limit = 2 + chance() % 40;
    Capture capture(limit, nullptr, "");
    std::string all;
    for (unsigned piece = chance() % 6; piece > 0; --piece) {
      std::string bytes(chance() % 30, ' ');
      for (char& letter : bytes) letter = static_cast<char>(chance());
      // A carriage return lets text overwrite its line, unless a null shows that this is no text.
      if (round % 2 == 0) std::ranges::replace(bytes, '\r', '\n');
      if (round % 2 == 1) bytes += '\0';
      capture.append(bytes);
      all += bytes;
    }
    EXPECT_EQ(capture.truncated(), all.size() > limit);
    EXPECT_EQ(capture.text(), capture.truncated() ? all.erase(limit / 2, all.size() - limit) : all);
  }
}

TEST(Tail, KeepsTheLastBytesWhenItIsHalved) {
  std::mt19937 chance(1);
  for (int round = 0; round < 500; ++round) {
    Tail tail(2 + chance() % 40);
    std::string all;
    for (int piece = 0; piece < 6; ++piece) {
      std::string bytes(chance() % 30, ' ');
      for (char& letter : bytes) letter = static_cast<char>(chance());
      tail.append(bytes);
      all += bytes;
      if (const std::size_t kept = tail.kept(); kept >= 2 && chance() % 3 == 0) {
        tail.halve();
        EXPECT_EQ(tail.kept(), kept / 2);
      }
      EXPECT_EQ(tail.from(0), all.substr(all.size() - tail.kept()));
      EXPECT_EQ(tail.has_lost_bytes(), tail.kept() < all.size());
    }
  }
}

}  // namespace
}  // namespace hutch::session
