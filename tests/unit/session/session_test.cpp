#include "hutch/session.hpp"

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "base/sys/child.hpp"
#include "base/sys/text.hpp"
#include "support/scratch.hpp"

namespace hutch {
namespace {

using namespace std::chrono_literals;
using test::must;

class Sessions : public testing::TestWithParam<bool> {
 protected:
  [[nodiscard]] Session open() const {
    return must(GetParam() ? Session::open_or_create(host_, "kept") : Session::temporary(host_));
  }

  test::Scratch home_;
  Host host_{home_.path(), HUTCH_RELEASE_HELPERS};
};

std::size_t open_descriptors() {
  return must(must(sys::Dir::open("/proc/self/fd")).entries()).size();
}

/// Other processes remove their cgroups meanwhile, so a directory may vanish under the walk.
// NOLINTNEXTLINE(misc-no-recursion): cgroups are a few deep
std::size_t cgroups_named(const std::string& name,
                          const std::filesystem::path& under = "/sys/fs/cgroup") {
  std::size_t count = under.filename() == name ? 1 : 0;
  std::error_code vanished;
  for (std::filesystem::directory_iterator entry(under, vanished), end; entry != end;
       entry.increment(vanished)) {
    if (!entry->is_symlink(vanished) && entry->is_directory(vanished)) {
      count += cgroups_named(name, entry->path());
    }
  }
  return count;
}

void act_at_random(Session& session, std::mt19937& chance) {
  const unsigned choice = chance() % 100;
  if (choice < 70) {
    const std::string word = std::to_string(chance());
    const RunResult result = must(session.run({.argv = {"echo", word}}));
    EXPECT_EQ(result.out, word + "\n");
  } else if (choice < 78) {
    EXPECT_EQ(must(session.run({.line = "sleep 9 & sleep 9", .timeout = 1ms + chance() % 8 * 1ms}))
                  .outcome,
              Outcome::Timeout);
  } else if (choice < 86) {
    Process process = must(session.spawn({.line = "sleep 9 & sleep 9"}));
    std::this_thread::sleep_for(chance() % 3000 * 1us);
    if (chance() % 2 == 0) return;
    process.cancel();
    EXPECT_EQ(must(process.wait()).outcome, Outcome::Cancelled);
  } else if (choice < 92) {
    EXPECT_EQ(must(session.run({.line = "kill -KILL $$"})).exit_code, 137);
  } else if (choice < 96) {
    const std::uint64_t job = must(session.start_job({.argv = {"sleep", "9"}}));
    must(session.signal_job(job, SIGKILL));
    EXPECT_TRUE(must(session.read_job(job, {.patience = 20s, .until_end = true})).result);
  } else {
    must(session.write_file("/tmp/file", source_of("content")));
  }
}

/// HUTCH_SOAK sets the number of commands.
TEST_P(Sessions, ThreadsThatKillTimeOutAndCancelLeakNothing) {
  constexpr unsigned kThreads = 4;
  const std::uint64_t rounds =
      sys::to_integer(sys::own_variable("HUTCH_SOAK")).value_or(600) / kThreads;
  const std::size_t before = open_descriptors();
  std::string group;
  {
    Session session = open();
    {
      std::vector<std::jthread> threads;
      threads.reserve(kThreads);
      for (unsigned seed = 0; seed < kThreads; ++seed) {
        threads.emplace_back([&, chance = std::mt19937(seed)]() mutable {
          for (std::uint64_t round = 0; round < rounds; ++round) act_at_random(session, chance);
        });
      }
    }
    EXPECT_EQ(must(session.run({.line = "set /proc/[0-9]*; echo $#"})).out, "2\n");
    group = sys::trim(
        must(session.run(
                 {.line = "grep -oE -m1 '[^/]+(/work)?/command-' /proc/self/cgroup | cut -d/ -f1"}))
            .out);
    EXPECT_GT(cgroups_named(group), 0U);
    const std::string memory(
        sys::field(must(session.run({.line = "cat /proc/1/status"})).out, "VmRSS:").value_or(""));
    EXPECT_LT(std::stoi(memory), 4096) << "init has grown to " << memory;
  }
  EXPECT_EQ(open_descriptors(), before);
  EXPECT_TRUE(must(must(home_.dir().open_dir("run")).entries()).empty());
  EXPECT_EQ(cgroups_named(group), 0U);
}

TEST_P(Sessions, InputAndOutputStreamWhileACommandRuns) {
  std::string seen;
  Session session = open();
  Process process = must(session.spawn(
      {.argv = {"cat"}, .keep_input_open = true, .on_output = [&](Stream, std::string_view bytes) {
         seen += bytes;
       }}));
  process.write("early");
  while (seen.empty()) ASSERT_FALSE(must(process.poll(1s)));
  process.write(std::string(900'000, 'x'));
  process.close_input();
  EXPECT_EQ(must(process.wait()).out.size(), 900'005U);
}

INSTANTIATE_TEST_SUITE_P(Each, Sessions, testing::Bool(),
                         [](const auto& named) { return named.param ? "kept" : "temporary"; });

TEST(Render, NeverPassesItsBudgetOrSplitsACharacter) {
  std::string text;
  for (int count = 0; count < 300; ++count) text += "é€\xff";
  const RunResult result{.exit_code = 1,
                         .out = text,
                         .err = text,
                         .blocked = {{Layer::Network, "resolve", "a", 2, "No."}}};
  for (std::size_t budget = 0; budget < 400; ++budget) {
    const std::string rendered = render(result, budget);
    EXPECT_LE(rendered.size(), budget);
    EXPECT_EQ(sys::valid_utf8(rendered), rendered);
  }
  EXPECT_TRUE(render(result, 400)
                  .ends_with("[exit status 1]\n[blocked: network resolve a (2 times). No.]\n"));
}

}  // namespace
}  // namespace hutch
