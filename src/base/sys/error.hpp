#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "hutch/error.hpp"

/// Gives the value of a `Result`, or returns its error from the enclosing function. On that return
/// GCC leaks, if this is in the arguments of `new`, or in a braced list after an owning element.
#define TRY(...)                                                        \
  ({                                                                    \
    auto tried = (__VA_ARGS__);                                         \
    if (!tried) return ::tl::make_unexpected(std::move(tried.error())); \
    ::hutch::sys::unwrap(std::move(tried));                             \
  })

namespace hutch::sys {

using Failure = tl::unexpected<Error>;

template <class T, class E>
T unwrap(tl::expected<T, E>&& result) {
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

Failure fail(ErrorCode code, std::string message, std::string hint = {});

/// "cannot OPERATION SUBJECT: REASON", with the code that fits `number`.
Failure fail_errno(std::string_view operation, std::string_view subject = {}, int number = errno);

/// Turns a system call's negative return into `fail_errno`.
Result<> check(long returned, std::string_view operation, std::string_view subject = {});

/// Repeats a system call that a signal interrupted.
template <class Call>
auto retry(Call call) {
  auto returned = call();
  while (returned < 0 && errno == EINTR) returned = call();
  return returned;
}

}  // namespace hutch::sys
