#include "base/sys/dir.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "support/scratch.hpp"

namespace hutch::sys {
namespace {

using test::error_of;
using test::must;

TEST(Dir, FollowsNoSymlinkAndCannotClimbOut) {
  const test::Scratch scratch;
  must(scratch.dir().create_file("canary", "secret"));
  const Dir inner = must(scratch.dir().make_and_open_dir("inner"));
  std::filesystem::create_symlink("../canary", scratch / "inner/link");
  std::filesystem::create_symlink("..", scratch / "inner/up");

  EXPECT_EQ(must(read_file(scratch / "inner/up/canary")), "secret");
  EXPECT_EQ(error_of(inner.read("link")).system_error, ELOOP);
  EXPECT_EQ(error_of(inner.read("up/canary")).system_error, ELOOP);
  EXPECT_EQ(error_of(inner.read("../canary")).system_error, EXDEV);
  EXPECT_EQ(error_of(inner.read(scratch / "canary")).system_error, EXDEV);
}

TEST(Dir, ReplacesAFileAndLeavesNoDraft) {
  const test::Scratch scratch;
  must(scratch.dir().replace_file("file", "old"));
  must(scratch.dir().replace_file("file", "new"));
  EXPECT_EQ(must(scratch.dir().read("file")), "new");
  EXPECT_EQ(must(scratch.dir().entries()).size(), 1);
}

TEST(Dir, ErrorsNameTheOperationTheSubjectAndTheReason) {
  const test::Scratch scratch;
  const Error error = error_of(scratch.dir().read("absent"));
  EXPECT_EQ(error.code, ErrorCode::NotFound);
  EXPECT_EQ(error.message, "cannot open " + scratch / "absent" + ": No such file or directory");
}

TEST(Dir, RefusesToReadPastTheLimit) {
  const test::Scratch scratch;
  must(scratch.dir().create_file("file", "12345"));
  EXPECT_EQ(must(scratch.dir().read("file", 5)), "12345");
  EXPECT_EQ(error_of(scratch.dir().read("file", 4)).code, ErrorCode::TooLarge);
}

}  // namespace
}  // namespace hutch::sys
