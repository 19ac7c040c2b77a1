// Policies with very many parts.

#include <gtest/gtest.h>

#include <random>

#include "policy/glob.hpp"
#include "policy/keys.hpp"
#include "policy/stored.hpp"
#include "support/results.hpp"

namespace hutch::policy {
namespace {

Policy with_paths(int count, const std::string& before, const std::string& after) {
  NetworkRule rule{.host = "example.com"};
  for (int number = 0; number < count; ++number)
    rule.paths.insert(before + std::to_string(number) + after);
  return {.network = {rule}};
}

TEST(GlobSet, AgreesWithTryingEveryPattern) {
  std::mt19937 chance(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test has to be repeatable
  const auto word = [&] {
    std::string text(chance() % 7, ' ');
    for (char& letter : text) letter = "ab*"[chance() % 3];
    return text;
  };
  for (int round = 0; round < 5000; ++round) {
    const std::array patterns{word(), word(), word()};
    GlobSet set;
    for (const std::string& pattern : patterns) set.add(pattern);
    const std::string text = word();
    std::uint64_t work = 0;
    ASSERT_EQ(set.matches(text, work), std::ranges::any_of(patterns, [&](const auto& pattern) {
                return glob_matches(pattern, text);
              }));
  }
}

TEST(LargePolicy, NarrowsWithinTheLimitOnWork) {
  EXPECT_TRUE(check_narrower(with_paths(10000, "/", ""), with_paths(9999, "/", "")));
  EXPECT_TRUE(check_narrower(with_paths(10000, "/", "/*"), with_paths(10000, "/", "/a")));
  EXPECT_TRUE(check_narrower(with_paths(10000, "/*/", ""), with_paths(10000, "/a/", "")));
  EXPECT_FALSE(check_narrower(with_paths(10000, "/", "/*"), with_paths(10001, "/", "/a")));
}

TEST(LargePolicy, IsRefusedIfComparingItWouldTakeTooLong) {
  const std::string padding(2000, 'a');
  const Result<> result =
      check_narrower(with_paths(1000, "/*-", "-*"), with_paths(1000, "/" + padding + "-", "-"));
  EXPECT_EQ(test::error_of(result).code, ErrorCode::TooLarge);
}

TEST(LargePolicy, WithManyDotsIsWrittenSoThatItParses) {
  Policy policy = with_paths(1500, "/", ".json");
  policy.environment["DOTS"] = std::string(1500, '.');
  EXPECT_EQ(test::must(Policy::parse(policy.to_toml())), policy);
}

TEST(LargePolicy, MayHaveManyDotsInStringsButNotManyTables) {
  std::string variables = "[environment]\n";
  std::string tables;
  for (int number = 0; number < 8000; ++number) {
    const std::string name = "V" + std::to_string(number);
    const std::array values{R"("\"....")", R"('....\')", R"("""\n"...."""")", "1 # '...."};
    variables += name + " = " + values[number % values.size()] + "\n";
    tables += name + ".a.b.c.d = 1\n";
  }
  EXPECT_EQ(test::must(Policy::parse(variables)).environment.size(), 8000U);
  EXPECT_EQ(test::error_of(Policy::parse(variables + tables)).message,
            "it has more than 30000 dots and brackets outside strings");
}

TEST(LargePolicy, IsStoredOnlyIfItCanBeReadBack) {
  Policy policy;
  const auto add_variables = [&](int count) {
    for (int number = 0; number < count; ++number)
      policy.environment["V" + std::to_string(number)] = std::string(100'000, 'v');
  };
  add_variables(12);
  EXPECT_EQ(test::must(from_stored(test::must(to_stored(policy)))), policy);
  add_variables(90);
  EXPECT_EQ(test::error_of(to_stored(policy)).code, ErrorCode::InvalidPolicy);
}

}  // namespace
}  // namespace hutch::policy
