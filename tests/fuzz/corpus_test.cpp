#include <gtest/gtest.h>

#include <filesystem>

#include "base/sys/fd.hpp"
#include "support/results.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

// The seeds, and each input that has ever broken a parser. One that does so again aborts.
TEST(Corpus, EveryKeptInputIsSurvived) {
  int inputs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(HUTCH_CORPUS)) {
    const std::string bytes = hutch::test::must(hutch::sys::read_file(entry.path()));
    LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    ++inputs;
  }
  EXPECT_GE(inputs, 8);
}
