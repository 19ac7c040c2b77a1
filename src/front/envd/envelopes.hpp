#pragma once

#include "base/sys/error.hpp"
#include "hutch/session.hpp"

/// The frames of a stream in the Connect protocol: a byte of flags, a length, and a message.
namespace hutch::envd {

inline constexpr std::size_t kMaxMessage = 16 << 20;

/// `is_last` marks the frame that ends a response, and carries its error if it has one.
std::string envelope(std::string_view message, bool is_last = false);

/// Reads no further than the end of the next message. It gives nothing at the end of the stream.
/// `hold` is told the message's size before it is read, and may refuse it.
Result<std::optional<std::string>> read_envelope(const Source& source,
                                                 const std::function<Result<>(std::size_t)>& hold);

}  // namespace hutch::envd
