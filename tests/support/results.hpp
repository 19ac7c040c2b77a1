#pragma once

#include <stdexcept>
#include <type_traits>
#include <utility>

#include "hutch/error.hpp"

namespace hutch::test {

/// The value of a result that has to succeed; its error fails the test.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error("unexpected error: " + result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

/// The error of a result that has to fail.
template <class T>
Error error_of(const Result<T>& result) {
  if (result) throw std::runtime_error("expected an error, but the call succeeded");
  return result.error();
}

}  // namespace hutch::test
