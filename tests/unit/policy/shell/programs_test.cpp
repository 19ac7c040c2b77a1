#include "policy/shell/programs.hpp"

#include <gtest/gtest.h>

#include "base/sys/text.hpp"

namespace hutch::shell {
namespace {

std::string named(std::string_view line) { return sys::join(programs_named(line), " "); }

TEST(Programs, AreFoundAnywhereInALine) {
  for (const char* line : {"a | b && c", "a; b &\nc", "a $(b `c`)", "(a) || { b; c; }",
                           "a <(b) >(c)", "X=1 a \"${y:-$(b)}\"; 'c'", "if a; then b; else c; fi",
                           "for i in x y; do a; done; while b; do ! c; done",
                           "case $(a) in x|y) b;; (*) c;; esac", "a <<E\n$(b) text\nE\nc",
                           "2>&1 a >x; exec b; time c", "f() { a; }; function g { b; }; f; g; \\c",
                           "[[ $(a) < x && y ]] && x=($(b) y) && ((i < $(c)))"}) {
    EXPECT_EQ(named(line), "a b c") << line;
  }
}

TEST(Programs, TextAndBuiltInsAreNotPrograms) {
  for (const char* line : {"echo 'a | b' \"c; d\" e\\;f # g; h", "cd x && [ -f y ] && printf %s $#",
                           ": <<'E'\n$(a)\nb\nE", ": <<-E\n\ta\n\tE\n", "command -v a",
                           "$x y; \"$(echo a)\"", "echo $((1 << 2))\n", ": <<<a",
                           "for ((i = 0; i < 3; i++)); do :; done", "echo $'it\\'s; a'"}) {
    EXPECT_EQ(named(line), "") << line;
  }
}

TEST(Programs, DeepNestingEnds) {
  for (const std::string opening : {"$(", "(", "${", "\"$(", "$(("}) {
    std::string line = "a; ";
    for (int depth = 0; depth < 100'000; ++depth) line += opening;
    EXPECT_EQ(named(line), "a");
  }
}

}  // namespace
}  // namespace hutch::shell
