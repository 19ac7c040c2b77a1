#include "base/sys/transfer.hpp"

#include <sys/sendfile.h>
#include <unistd.h>

#include <array>

#include "base/sys/fd.hpp"

namespace hutch {
namespace {

struct DescriptorSource {
  int fd;

  Result<std::size_t> operator()(std::span<char> buffer) const {
    const ssize_t count = sys::retry([&] { return read(fd, buffer.data(), buffer.size()); });
    TRY(sys::check(count, "read", "the source"));
    return count;
  }
};

struct DescriptorSink {
  int fd;

  Result<> operator()(std::string_view bytes) const {
    return sys::write_all(fd, bytes, "the destination");
  }
};

/// On a page boundary: at malloc's 16 bytes past one, some processors copy at half their speed.
struct alignas(4096) Block {
  std::array<char, 128 << 10> bytes;
};

}  // namespace

Source source_of(std::string_view bytes) {
  return [bytes](std::span<char> buffer) mutable -> Result<std::size_t> {
    const std::size_t count = bytes.copy(buffer.data(), buffer.size());
    bytes.remove_prefix(count);
    return count;
  };
}

Source source_of(int fd) { return DescriptorSource{fd}; }

Sink sink_of(int fd) { return DescriptorSink{fd}; }

namespace sys {

int descriptor_of(const Source& source) {
  const auto* known = source.target<DescriptorSource>();
  return known != nullptr ? known->fd : -1;
}

int descriptor_of(const Sink& sink) {
  const auto* known = sink.target<DescriptorSink>();
  return known != nullptr ? known->fd : -1;
}

std::size_t copy_in_kernel(int from, int to, std::uint64_t most) {
  constexpr std::uint64_t kStep = 4 << 20;
  if (from < 0 || to < 0) return 0;
  return std::max<ssize_t>(0, sendfile(to, from, nullptr, std::min(most, kStep)));
}

Result<std::uint64_t> pour(const Source& source, const Sink& sink, std::uint64_t most) {
  const auto block = std::make_unique_for_overwrite<Block>();
  std::uint64_t total = 0;
  while (total < most) {
    const std::size_t room = std::min<std::uint64_t>(most - total, block->bytes.size());
    const std::size_t count = TRY(source({block->bytes.data(), room}));
    if (count == 0) break;
    total += count;
    TRY(sink({block->bytes.data(), count}));
  }
  return total;
}

}  // namespace sys
}  // namespace hutch
