#include "base/tree/copy.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <random>

#include "base/tree/walk.hpp"
#include "support/scratch.hpp"

namespace hutch::tree {
namespace {

using test::must;

constexpr std::array kTop{"top"};

void grow(const sys::Dir& top, const std::string& outside, std::mt19937& chance) {
  std::vector<std::string> dirs{"."};
  const int root = top.fd().get();
  for (int number = 0; number < 60; ++number) {
    const std::string path = dirs[chance() % dirs.size()] + "/" + std::to_string(number) + "\n\xff";
    switch (chance() % 6) {
      case 0: mkdirat(root, dirs.emplace_back(path).c_str(), 0700); break;
      case 1: ASSERT_EQ(symlinkat(outside.c_str(), root, path.c_str()), 0); break;
      case 2: mkfifoat(root, path.c_str(), 0600); break;
      case 3:
        ASSERT_EQ(pwrite(must(top.open_file(path, O_WRONLY | O_CREAT)).get(), "x", 1, 1L << 34), 1);
        break;
      default: must(top.create_file(path, std::to_string(chance()), chance() % 0777));
    }
  }
  for (; dirs.size() > 1; dirs.pop_back()) fchmodat(root, dirs.back().c_str(), chance() % 0777, 0);
}

std::string describe(const sys::Dir& root) {
  std::string text;
  must(for_each_item(root, kTop, {[&](const Item& item, const sys::Fd& file) -> Result<> {
                       text += std::string(item.path) + " " + std::to_string(item.mode) + " " +
                               item.link + " " + std::to_string(item.size) + " " +
                               std::to_string(item.modified.tv_nsec) +
                               (file && item.size < 100 ? must(sys::read_all(file.get(), {})) : "");
                       return {};
                     }}));
  return text;
}

TEST(Tree, AnyTreeIsCopiedExactlyAndRemovedWithoutTouchingTheOutside) {
  for (unsigned seed = 0; seed < 25; ++seed) {
    std::mt19937 chance(seed);
    const test::Scratch from;
    const test::Scratch to;
    const test::Scratch outside;
    must(outside.dir().create_file("canary", "untouched"));
    grow(must(from.dir().make_and_open_dir("top")), outside.path(), chance);

    must(copy(from.dir(), kTop, to.dir(), {geteuid(), getegid()}));
    EXPECT_EQ(describe(to.dir()), describe(from.dir())) << seed;
    EXPECT_EQ(must(measure(to.dir())).inodes, 61U);
    EXPECT_LT(must(measure(to.dir())).bytes, 1U << 20);
    for (const test::Scratch* scratch : {&from, &to}) {
      must(remove(scratch->dir(), "top"));
      EXPECT_TRUE(must(scratch->dir().entries()).empty());
    }
    EXPECT_EQ(must(outside.dir().read("canary")), "untouched");
  }
}

TEST(Tree, AHardLinkIsMadeToAFileInALockedDirectory) {
  const test::Scratch from;
  const test::Scratch to;
  const sys::Dir top = must(from.dir().make_and_open_dir("top"));
  must(must(top.make_and_open_dir("locked")).create_file("file", "shared"));
  ASSERT_EQ(linkat(top.fd().get(), "locked/file", top.fd().get(), "twin", 0), 0);
  ASSERT_EQ(fchmodat(top.fd().get(), "locked", 0, 0), 0);

  must(copy(from.dir(), kTop, to.dir(), {geteuid(), getegid()}));
  EXPECT_EQ(must(must(to.dir().open_dir("top")).status("twin")).st_nlink, 2U);
  for (const test::Scratch* scratch : {&from, &to}) must(remove(scratch->dir(), "top"));
}

TEST(Tree, AWalkEndsThoughNewDirectoriesKeepAppearingAheadOfIt) {
  const test::Scratch scratch;
  must(must(scratch.dir().make_and_open_dir("top")).make_dir("d"));
  const Result<> walked = walk(scratch.dir(), {[](const Entry& entry) -> Result<bool> {
                                 const std::string inner = entry.name + "/d";
                                 mkdirat(entry.parent.fd().get(), inner.c_str(), 0700);
                                 return true;
                               }});
  must(remove(scratch.dir(), "top"));
  ASSERT_FALSE(walked);
  EXPECT_EQ(walked.error().code, ErrorCode::SessionBusy);
}

}  // namespace
}  // namespace hutch::tree
