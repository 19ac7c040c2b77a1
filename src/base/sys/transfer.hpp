#pragma once

#include "hutch/session.hpp"

/// Moving bytes from a `Source` to a `Sink`.
namespace hutch::sys {

/// The descriptor that `source_of` or `sink_of` made it from, or -1.
int descriptor_of(const Source& source);
int descriptor_of(const Sink& sink);

/// Copies up to `most` bytes inside the kernel. 0 means the end, or that it cannot be done that
/// way: `pour` then takes over where it stopped, and meets any real error itself.
std::size_t copy_in_kernel(int from, int to, std::uint64_t most);

/// Gives the number of bytes, which is no more than `most`.
Result<std::uint64_t> pour(const Source& source, const Sink& sink, std::uint64_t most = UINT64_MAX);

}  // namespace hutch::sys
