#include "base/tree/listing.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "base/tree/walk.hpp"
#include "support/scratch.hpp"

namespace hutch::tree {
namespace {

using test::must;
using enum Change::Kind;

/// Makes `levels` directories with long names, one in another, and gives the last.
sys::Dir dig(const sys::Dir& root, int levels) {
  sys::Dir dir = must(root.open_dir("."));
  for (int level = 0; level < levels; ++level)
    dir = sys::Dir(must(must(dir.make_and_open_dir(std::string(255, 'd'))).fd().duplicate()), ".");
  return dir;
}

TEST(Listing, GivesFilesAndEmptyDirectoriesInOrderOfPath) {
  const test::Scratch scratch;
  const sys::Dir& root = scratch.dir();
  for (const char* name : {"a", "gone", "turned"}) must(root.make_dir(name));
  for (const char* name : {"a/same", "a/edited", "a.txt", "gone/file", "turned/file"})
    must(root.create_file(name, "1"));
  const Listing before = must(Listing::of(root));

  must(must(root.open_dir("a")).replace_file("edited", "22"));
  for (const char* name : {"a.txt", "gone", "turned"}) must(remove(root, name));
  must(root.create_file("turned", ""));
  must(must(root.make_and_open_dir("new")).make_dir("empty"));
  const std::vector<Change> expected{{"a.txt", Deleted},     {"a/edited", Modified},
                                     {"gone/file", Deleted}, {"new/empty", Created},
                                     {"turned", Modified},   {"turned/file", Deleted}};
  EXPECT_EQ(must(must(Listing::of(root)).changes_since(before)), expected);
  EXPECT_TRUE(must(before.changes_since(before)).empty());
}

TEST(Listing, SeesPastTheLongestPathThatTheKernelTakes) {
  const test::Scratch scratch;
  const sys::Dir bottom = dig(scratch.dir(), 40);
  const Listing before = must(Listing::of(scratch.dir()));
  must(bottom.create_file("file", ""));
  const std::vector<Change> changes = must(must(Listing::of(scratch.dir())).changes_since(before));
  must(remove(scratch.dir(), std::string(255, 'd')));
  ASSERT_EQ(changes.size(), 1U);
  EXPECT_EQ(changes[0].path.size(), 40U * 256 + 4);
}

TEST(Listing, RefusesTooManyLongPaths) {
  const test::Scratch scratch;
  const Listing before = must(Listing::of(scratch.dir()));
  const sys::Dir bottom = dig(scratch.dir(), 400);
  for (int number = 0; number < 200; ++number) must(bottom.create_file(std::to_string(number), ""));
  const auto changes = must(Listing::of(scratch.dir())).changes_since(before);
  ASSERT_FALSE(changes);
  EXPECT_EQ(changes.error().code, ErrorCode::TooLarge);

  for (int number = 200; number < 700; ++number)
    must(bottom.create_file(std::to_string(number), ""));
  const Result<Listing> listing = Listing::of(scratch.dir());
  must(remove(scratch.dir(), std::string(255, 'd')));
  ASSERT_FALSE(listing);
  EXPECT_EQ(listing.error().code, ErrorCode::TooLarge);
}

}  // namespace
}  // namespace hutch::tree
