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

TEST(Text, OnlyWellFormedUtf8IsACharacter) {
  EXPECT_EQ(character_size("\xf4\x8f\xbf\xbf"), 4);
  // Overlong, a surrogate, past U+10FFFF, cut short, a lone continuation, and a bad continuation.
  for (const char* bad :
       {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\x80", "\xc3("})
    EXPECT_EQ(character_size(bad), 0) << printable(bad);
  EXPECT_EQ(valid_utf8("a\xe2\x82z"), "a\uFFFD\uFFFDz");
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
