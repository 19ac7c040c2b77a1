#include <gmock/gmock.h>

#include <random>

#include "policy/keys.hpp"
#include "policy/units.hpp"
#include "support/results.hpp"

namespace hutch::policy {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using test::must;
using testing::HasSubstr;

constexpr std::string_view kEverything = R"(profile = "strict"
leftovers = "keep"
tools = ["python"]
[limits]
timeout = "1h30m"
cpus = 1.5
disk = "2GiB"
disk_enforcement = "watchdog"
[filesystem]
mounts = [{ source = "/opt/a \"b\"", target = "/models" }]
[environment]
"A.B" = "line\n\u007f"
[commands]
allow = ["ls"]
[syscalls]
allow = ["acct"]
[[network.allow]]
host = "*.example.com"
methods = ["GET"]
paths = ["/v1/*"]
credential = { header = "Authorization", prefix = "Bearer ", from_env = "TOKEN" }
)";

TEST(Units, ReadEverySpellingAndRefuseTheRest) {
  for (const char* text : {"512M", "512MiB", "512mb", " 512 MB ", "0.5g", "536870912"})
    EXPECT_EQ(must(parse_size(text)), 512U << 20);
  for (const char* text : {"90", "90S", "1.5m", "1m 30s", "90000ms"})
    EXPECT_EQ(must(parse_duration(text)), 90s);
  for (const char* text : {"", "M", "-1", "1e9", "1X", "1M1", "nan", "99999999T", "1.2.3"}) {
    EXPECT_FALSE(parse_size(text)) << text;
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Units, WhatIsWrittenReadsBack) {
  std::mt19937_64 chance(1);
  for (int round = 0; round < 2000; ++round) {
    const std::uint64_t amount = chance() % 1000 << chance() % 28;
    EXPECT_EQ(must(parse_size(format_size(amount))), amount);
    EXPECT_EQ(must(parse_duration(format_duration(std::chrono::milliseconds(amount)))).count(),
              amount);
  }
}

TEST(File, ReadsBackWhatItWrites) {
  const Policy policy = must(Policy::parse(kEverything));
  EXPECT_EQ(policy.limits.pids, 100U);
  EXPECT_EQ(policy.limits.timeout, 90min);
  EXPECT_EQ(must(Policy::parse(policy.to_toml())), policy);
  EXPECT_EQ(must(Policy::parse(Policy().to_toml())), Policy());
}

TEST(File, ReadsAsWindowsSavesIt) {
  std::string saved = "\xef\xbb\xbf";
  for (const char letter : kEverything) saved += letter == '\n' ? "\r\n" : std::string(1, letter);
  EXPECT_EQ(must(Policy::parse(saved)), must(Policy::parse(kEverything)));
}

TEST(File, ErrorsGiveTheLineAndTheCause) {
  for (const auto& [toml, expected] : std::map<std::string, std::string>{
           {"\n[limits]\npids = 0", "line 3: limits.pids must be from 1"},
           {"[limits]\nmemory = 'lots'", "line 2: limits.memory: 'lots' is not a size"},
           {"tools = 'git'", "expected a list, not a string"},
           {"profile = 'loose'", "is not one of default, strict"},
           {"[[network.allow]]\nhost = 'https://a.example'", "is not a host"},
           {"a = " + std::string(5000, '['), "line 1"},
           {std::string(2 << 20, ' '), "larger than 1MiB"}}) {
    EXPECT_THAT(error_of(Policy::parse(toml)).message, HasSubstr(expected));
  }
  EXPECT_THAT(error_of(Policy::parse("memory = 1")).hint, HasSubstr("'limits.memory'"));
  EXPECT_THAT(error_of(Policy::parse("[limtis]")).hint, HasSubstr("'limits'"));
}

TEST(Narrowing, TakesOnlyWhatAllowsLess) {
  const Policy before = must(Policy::parse(kEverything));
  const auto narrows = [&](const std::string& toml) {
    return check_narrower(before, must(overlay(before, toml))).has_value();
  };
  const std::string rule = "[[network.allow]]\nhost = 'api.example.com'\nmethods = ['get']\n";
  for (const std::string& toml :
       std::vector<std::string>{"limits.cpus = 1", "commands.allow = []", "audit.level = 'full'",
                                "limits.disk_enforcement = 'hard'", "network.allow = []",
                                rule + "paths = ['/v1/a/*']"}) {
    EXPECT_TRUE(narrows(toml)) << toml;
  }
  for (const std::string& toml : std::vector<std::string>{
           "limits.cpus = 2", "commands.allow = ['rm']", "audit.level = 'minimal'",
           "profile = 'default'", "environment.A = 'b'", "filesystem.tmp_exec = true", rule,
           rule + "paths = ['/v1/../*']", rule + "paths = ['/v1/a']\nprivate = true",
           rule + "paths = ['/v1/a']\ncredential = { header = 'X', from_env = 'HOME' }"}) {
    EXPECT_FALSE(narrows(toml)) << toml;
  }
}

}  // namespace
}  // namespace hutch::policy
