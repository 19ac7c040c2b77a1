#pragma once

#include "service/registry/refusal.hpp"

namespace hutch::rest {

/// An error, and the HTTP status that it is answered with.
struct Problem {
  Problem(int chosen, Error reason) : status(chosen), error(std::move(reason)) {}

  // These choose the status that fits. They are implicit so that TRY can use them.
  Problem(Error reason);
  Problem(registry::Refusal refusal);

  int status;
  Error error;
};

/// The result of a step in handling a request.
template <class T = void>
using Handled = tl::expected<T, Problem>;

inline tl::unexpected<Problem> refuse(int status, ErrorCode code, std::string message,
                                      std::string hint = {}) {
  return tl::make_unexpected(Problem(status, {code, std::move(message), std::move(hint)}));
}

}  // namespace hutch::rest
