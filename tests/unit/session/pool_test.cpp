#include "hutch/pool.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <limits>

#include "support/scratch.hpp"

namespace hutch {
namespace {

using test::must;

class PooledSessions : public testing::Test {
 protected:
  static std::size_t count_entries(const std::string& path) {
    return must(must(sys::Dir::open(path)).entries()).size();
  }

  test::Scratch home_;
  Host host_{home_.path(), HUTCH_RELEASE_HELPERS};
};

TEST_F(PooledSessions, ASessionIsRunningAndOutlivesItsPool) {
  std::optional<Pool> pool = must(Pool::create(host_, {}, 2));
  EXPECT_EQ(pool->stats().ready, 2U);
  Session session = must(pool->session());
  EXPECT_TRUE(must(session.info()).running);
  EXPECT_EQ(pool->stats().hits, 1U);
  must(session.write_file("/tmp/mark", source_of("kept")));
  pool.reset();
  EXPECT_EQ(count_entries(home_ / "run"), 1U);
  EXPECT_EQ(must(session.run({.line = "cat /tmp/mark"})).out, "kept");
}

TEST_F(PooledSessions, ASizeOutOfRangeIsRefused) {
  for (const std::size_t size : {std::size_t{0}, std::numeric_limits<std::size_t>::max()}) {
    const Result<Pool> pool = Pool::create(host_, {}, size);
    ASSERT_FALSE(pool);
    EXPECT_EQ(pool.error().code, ErrorCode::InvalidArgument);
  }
}

TEST_F(PooledSessions, ThreadsThatRaceWithCloseGetFreshSessionsAndLeakNothing) {
  constexpr unsigned kThreads = 4;
  constexpr unsigned kSessions = 24;
  const std::size_t descriptors = count_entries("/proc/self/fd");
  Pool pool = must(Pool::create(host_, {}, 3));
  std::atomic<unsigned> served = 0;
  const auto use_until_closed = [&] {
    for (Result<Session> session = pool.session();; session = pool.session()) {
      if (!session) return session.error().message;
      EXPECT_EQ(must(session->run({.line = "ls /tmp; touch /tmp/mark"})).out, "");
      if (++served >= kSessions) pool.close();
    }
  };
  std::vector<std::future<std::string>> endings;
  endings.reserve(kThreads);
  while (endings.size() < kThreads)
    endings.push_back(std::async(std::launch::async, use_until_closed));
  for (auto& ending : endings) EXPECT_EQ(ending.get(), "the pool is closed");
  EXPECT_EQ(pool.stats().hits + pool.stats().misses, served);
  EXPECT_EQ(count_entries(home_ / "run"), 0U);
  EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
}

}  // namespace
}  // namespace hutch
