#include "audit/log.hpp"

#include <gmock/gmock.h>

#include "support/scratch.hpp"

namespace hutch::audit {
namespace {

using test::must;

TEST(Log, NumbersRecordsAcrossOpenings) {
  const test::Scratch scratch;
  EXPECT_EQ(must(must(Log::open(scratch.dir())).append(SessionEvent{})), 1U);
  EXPECT_EQ(must(must(Log::open(scratch.dir())).append(CommandEnded{.started = 1})), 2U);
  EXPECT_EQ(must(scratch.dir().status("audit.jsonl")).st_mode & 0777, 0600U);
}

TEST(Log, HidesSecrets) {
  const test::Scratch scratch;
  const std::vector<std::string> secrets{"UTC", "tok-12345"};
  must(must(Log::open(scratch.dir())).append(CommandStarted{.line = "x tok-12345 UTC"}, secrets));
  EXPECT_THAT(must(scratch.dir().read("audit.jsonl")), testing::HasSubstr("x [secret] UTC"));
}

}  // namespace
}  // namespace hutch::audit
