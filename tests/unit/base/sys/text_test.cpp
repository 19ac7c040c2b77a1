#include "base/sys/text.hpp"

#include <gtest/gtest.h>

namespace hutch::sys {
namespace {

TEST(Text, PrintableKeepsTextAndEscapesWhatSteersATerminal) {
  EXPECT_EQ(printable("résumé 日本.txt"), "résumé 日本.txt");
  EXPECT_EQ(printable("a\x1b[2J\nb"), "a\\x1b[2J\\nb");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(printable("\xff\xe0\x80"), "\\xff\\xe0\\x80");
}

TEST(Text, FieldMatchesWholeKeys) {
  EXPECT_EQ(field("oom_kill_disable 0\noom_kill 3\n", "oom_kill"), "3");
  EXPECT_EQ(field("oom_kill_disable 0\n", "oom_kill"), std::nullopt);
}

TEST(Text, WithinComparesWholeComponents) {
  EXPECT_TRUE(is_within("/a/b", "/a"));
  EXPECT_TRUE(is_within("/a", "/a"));
  EXPECT_TRUE(is_within("/a", "/"));
  EXPECT_FALSE(is_within("/ab", "/a"));
}

TEST(Text, IntegersTakeTheWholeText) {
  EXPECT_EQ(to_integer(" 42\n"), 42);
  EXPECT_EQ(to_integer("42x"), std::nullopt);
  EXPECT_EQ(to_integer(""), std::nullopt);
}

}  // namespace
}  // namespace hutch::sys
