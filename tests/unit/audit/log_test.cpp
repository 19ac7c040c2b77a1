#include "audit/log.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "audit/secrets.hpp"
#include "service/report/account.hpp"
#include "support/scratch.hpp"

namespace hutch::audit {
namespace {

using test::must;
using testing::HasSubstr;

class Log : public testing::Test {
 protected:
  std::uint64_t add(const Event& event) { return must(append(scratch_.dir(), limit_, event)); }

  void flood(const Event& event, int times) {
    for (int count = 0; count < times; ++count) add(event);
  }

  [[nodiscard]] Verdict verdict() const { return must(check(scratch_.dir())); }

  static std::vector<json::Json> rest_of(report::Reader& reader) {
    std::vector<json::Json> records;
    while (auto record = must(reader.next())) records.push_back(*std::move(record));
    return records;
  }

  [[nodiscard]] std::vector<json::Json> records(std::uint64_t after = 0) const {
    report::Reader reader = must(report::Reader::open(scratch_.path(), after));
    return rest_of(reader);
  }

  [[nodiscard]] std::uint64_t bytes_on_disk() const {
    std::uint64_t total = 0;
    for (const auto& entry : std::filesystem::directory_iterator(scratch_.path()))
      total += entry.file_size();
    return total;
  }

  test::Scratch scratch_;
  std::uint64_t limit_ = 256 << 10;
  const NetworkRequest refused_{"GET", "host.invalid", 80, "/path", "not allowed", 403};
};

TEST_F(Log, NumbersRecordsAndWritesFormatOneUntilItOverflows) {
  EXPECT_EQ(add(SessionEvent{}), 1U);
  EXPECT_EQ(add(CommandEnded{.started = 1}), 2U);
  EXPECT_EQ(must(scratch_.dir().status("audit.jsonl")).st_mode & 0777, 0600U);
  for (const json::Json& record : records()) EXPECT_EQ(record["v"], 1);
}

TEST_F(Log, HidesSecrets) {
  const std::vector<std::string> secrets{"UTC", "tok-12345"};
  must(append(scratch_.dir(), limit_, CommandStarted{.line = "x tok-12345 UTC"}, secrets));
  EXPECT_THAT(must(scratch_.dir().read("audit.jsonl")), HasSubstr("x [secret] UTC"));
}

TEST(ManySecrets, AreAllHiddenEvenIfTheyOverlap) {
  std::vector<std::string> values{"abcdefgh", "abcdefghij-a", "ghijklmn", std::string(600, 'z')};
  for (int number = 0; number < 100; ++number)
    values.push_back("value-" + std::to_string(100 + number));
  EXPECT_EQ(Secrets(values).hide("abcdefghij-b abcdefghijklmn value-142 value-99 " + values[3]),
            "[secret]ij-b [secret] [secret] value-99 [secret]");
}

TEST_F(Log, StaysWithinItsLimitWhenEveryKindFloods) {
  const std::string wide(100'000, '\x01');
  const Blocked blocked{Layer::Network, wide, wide, 1, wide};
  const std::vector<Event> events{
      PolicySet{.toml = wide, .differences = {wide, wide}},
      CommandStarted{.line = wide, .cwd = wide, .variables = {wide, wide}},
      CommandEnded{.blocked = {blocked, blocked}, .activity = {{.target = wide}}},
      FileTransfer{.path = wide},
      NetworkRequest{wide, wide, 80, wide},
      NetworkRequest{wide, wide, 80, wide, wide}};
  for (int round = 0; round < 30; ++round) {
    for (const Event& event : events) add(event);
    ASSERT_LE(bytes_on_disk(), limit_);
  }
  EXPECT_EQ(verdict().problem, "");
  EXPECT_GT(verdict().dropped, 0U);
}

TEST_F(Log, AFloodKeepsEarlierAndLaterRecordsAndCountsWhatItDrops) {
  add(CommandStarted{.line = "before"});
  flood(refused_, 300);
  add(CommandStarted{.line = "between"});
  flood(refused_, 300);
  const std::uint64_t last = add(refused_);

  std::vector<std::string> lines;
  std::uint64_t kept = 0;
  for (const json::Json& record : records()) {
    if (record.contains("line")) lines.push_back(record["line"]);
    kept += record["event"] == "network" ? 1 : 0;
  }
  EXPECT_THAT(lines, testing::ElementsAre("before", "between"));
  EXPECT_EQ(records().back()["seq"], last);
  EXPECT_EQ(verdict().problem, "");
  EXPECT_EQ(kept + verdict().dropped, 601U);
}

TEST_F(Log, ABlockedAttemptKeepsItsCommandThroughAFloodOfCommands) {
  const CommandStarted filler{.line = std::string(2000, 'x')};
  flood(filler, 60);
  const std::uint64_t started = add(CommandStarted{.line = "attempt " + filler.line});
  add(CommandEnded{.started = started, .blocked = {{Layer::Syscall, "mount", "", 1}}});
  flood(filler, 60);

  report::Reader reader = must(report::Reader::open(scratch_.path()));
  report::Account account({.only_blocked = true});
  must(account.read(reader));
  ASSERT_EQ(account.moments.size(), 1U);
  EXPECT_THAT(account.moments[0].what, testing::StartsWith("$ attempt"));
  EXPECT_THAT(account.headlines(), testing::Contains(HasSubstr("records of commands")));
}

TEST_F(Log, AnAccountKeepsWhatCameBeforeAndDuringAFlood) {
  limit_ = 256 << 20;
  flood(refused_, 6000);
  add(FileTransfer{.path = "during"});
  flood(refused_, 6000);
  report::Reader reader = must(report::Reader::open(scratch_.path()));
  report::Account account({});
  must(account.read(reader));
  EXPECT_EQ(account.moments.size(), report::Account::kMaxMoments);
  EXPECT_EQ(account.dropped, 12001 - report::Account::kMaxMoments);
  EXPECT_EQ(account.moments.front().time, json::text(records().front(), "time"));
  EXPECT_EQ(std::ranges::count(account.moments, "upload during", &report::Moment::what), 1);
}

TEST_F(Log, ReadingCanStartAfterAnyRecord) {
  for (int round = 0; round < 250; ++round) {
    add(refused_);
    add(FileTransfer{.path = "file"});
  }
  const std::vector<json::Json> all = records();
  for (std::size_t index = 0; index < all.size(); index += 13) {
    EXPECT_EQ(records(all[index]["seq"]),
              std::vector(all.begin() + static_cast<long>(index) + 1, all.end()));
  }
}

TEST_F(Log, AFollowerSeesEveryRecordOnceAcrossRotations) {
  report::Reader reader = must(report::Reader::open(scratch_.path()));
  std::uint64_t seen = 0;
  for (int round = 0; round < 100; ++round) {
    add(refused_);
    const std::uint64_t last = add(FileTransfer{.path = std::string(500, 'f')});
    for (const json::Json& record : rest_of(reader)) ASSERT_EQ(record["seq"], ++seen);
    ASSERT_EQ(seen, last);
  }
  EXPECT_GT(verdict().dropped, 0U);
}

TEST_F(Log, ChecksWholeWhileOthersAppendAndRotate) {
  add(SessionEvent{});
  const std::jthread one([&] { flood(refused_, 500); });
  const std::jthread other([&] { flood(FileTransfer{.path = "file"}, 500); });
  for (int round = 0; round < 50; ++round) EXPECT_EQ(verdict().problem, "");
}

TEST_F(Log, GoesOnAfterACrashInARotationOrAnAppend) {
  flood(refused_, 100);
  std::filesystem::rename(scratch_ / "audit.refused.jsonl", scratch_ / "audit.refused.old.jsonl");
  EXPECT_EQ(verdict().problem, "");
  add(refused_);
  std::ofstream(scratch_ / "audit.refused.jsonl", std::ios::app) << R"({"v":2,"seq":9)";
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(verdict().problem, "");
    add(refused_);
  }
}

TEST_F(Log, CheckFindsTamperingWithAnOverflow) {
  const auto rewrite = [&](const std::string& name, const auto& change) {
    must(scratch_.dir().replace_file(name, change(must(scratch_.dir().read(name)))));
  };
  const auto without_last_line = [](const std::string& text) {
    return text.substr(0, text.rfind('\n', text.size() - 2) + 1);
  };
  const auto remove = [&](const char* name) { must(scratch_.dir().remove_file(name)); };
  const std::vector<std::function<void()>> damages{
      [&] { remove("audit.refused.old.jsonl"); },
      [&] { remove("audit.refused.jsonl"); },
      [&] { rewrite("audit.refused.old.jsonl", without_last_line); },
      [&] { rewrite("audit.refused.jsonl", without_last_line); },
      [&] {
        rewrite("audit.refused.old.jsonl",
                [](std::string text) { return text.replace(text.find("/path"), 2, "/b"); });
      },
      [&] {
        for (const char* name :
             {"audit.refused.old.jsonl", "audit.refused.jsonl", "audit.refused.head"})
          remove(name);
      }};
  for (const auto& damage : damages) {
    for (const sys::Dir::Entry& entry : must(scratch_.dir().entries())) remove(entry.name.c_str());
    flood(refused_, 100);
    ASSERT_EQ(verdict().problem, "");
    damage();
    EXPECT_NE(verdict().problem, "") << &damage - damages.data();
  }
}

TEST_F(Log, OneThatIsAlreadyPastTheLimitLosesNothing) {
  const std::uint64_t low = std::exchange(limit_, 256 << 20);
  flood(CommandStarted{.line = std::string(10'000, 'x')}, 50);
  must(scratch_.dir().remove_file("audit.shares"));
  const std::string before = must(scratch_.dir().read("audit.jsonl"));
  limit_ = low;
  EXPECT_FALSE(must(fits_within(scratch_.dir(), limit_)));
  flood(CommandStarted{.line = std::string(10'000, 'y')}, 50);
  EXPECT_TRUE(must(scratch_.dir().read("audit.jsonl")).starts_with(before));
  EXPECT_LE(bytes_on_disk(), before.size() + limit_);
  EXPECT_EQ(verdict().problem, "");
}

}  // namespace
}  // namespace hutch::audit
