#include "session/store.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <future>

#include "audit/check.hpp"
#include "base/sys/timed_lock.hpp"
#include "support/scratch.hpp"

namespace hutch::session {
namespace {

using test::error_of;
using test::must;

class Stores : public testing::Test {
 protected:
  static std::size_t descriptors() {
    return must(must(sys::Dir::open("/proc/self/fd")).entries()).size();
  }

  /// Runs `call` while only `spare` more descriptors can be opened.
  static Result<> with_spare_descriptors(int spare, const std::function<Result<>()>& call) {
    rlimit before{};
    getrlimit(RLIMIT_NOFILE, &before);
    const rlimit lowered{256, before.rlim_max};
    setrlimit(RLIMIT_NOFILE, &lowered);
    std::vector<sys::Fd> filler;
    while (Result<sys::Fd> fd = sys::Fd::open("/dev/null", O_RDONLY))
      filler.push_back(*std::move(fd));
    filler.resize(filler.size() - spare);
    Result<> result = call();
    setrlimit(RLIMIT_NOFILE, &before);
    return result;
  }

  test::Scratch home_;
  Host host_{home_.path()};
};

TEST_F(Stores, HoldTwoDescriptorsAtMost) {
  for (const bool kept : {true, false}) {
    const std::size_t before = descriptors();
    const auto store =
        must(kept ? Store::create(host_, "s", {}, {}) : Store::temporary(host_, {}, ""));
    must(store->record(audit::SessionEvent{}));
    EXPECT_LE(descriptors() - before, 2U);
  }
}

TEST_F(Stores, ReportALackOfDescriptorsAndNotDamage) {
  must(Store::create(host_, "s", {.tools = {"shell"}}, {}));
  const auto open_and_check = [&]() -> Result<> {
    const auto store = TRY(Store::open(host_, "s"));
    TRY(store->rules());
    EXPECT_EQ(TRY(audit::check(store->dir())).problem, "");
    return {};
  };
  for (int spare = 0; spare < 8; ++spare) {
    const Result<> result = with_spare_descriptors(spare, open_and_check);
    if (spare == 0 || !result) {
      EXPECT_EQ(error_of(result).system_error, EMFILE) << error_of(result).message;
      EXPECT_EQ(error_of(result).code, ErrorCode::SystemError);
    }
  }
  must(with_spare_descriptors(8, open_and_check));
}

TEST_F(Stores, StopWaitingForALockWhenTheSessionIsDeleted) {
  const auto store = must(Store::create(host_, "s", {}, {}));
  const sys::Fd held = must(store->lock(LOCK_EX));
  auto waiter = std::async(std::launch::async, [&] { return store->lock(LOCK_SH); });
  EXPECT_EQ(waiter.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  must(must(Scratch::seize(store->home(), must(store->home().sessions()), "s")).remove());
  EXPECT_EQ(error_of(waiter.get()).code, ErrorCode::SessionNotFound);
}

TEST_F(Stores, StopWaitingForALockAtTheDeadline) {
  const auto store = must(Store::create(host_, "s", {}, {}));
  const sys::Fd held = must(store->lock(LOCK_EX));
  const sys::Fd again = must(store->dir().open_file(kFilesLock, O_RDWR));
  const Result<> locked = sys::lock_in_time(
      again, LOCK_SH, "it", [] { return Result<>(); }, std::chrono::seconds(0));
  EXPECT_EQ(error_of(locked).code, ErrorCode::SessionBusy);
}

}  // namespace
}  // namespace hutch::session
