#pragma once

#include <cstdint>

#include "base/sys/error.hpp"

namespace hutch::registry {

/// An error, and the cap that caused it if one did.
struct Refusal {
  enum class Cap : std::uint8_t { None, Session, Tenant, Server };

  /// It is implicit so that TRY can pass on an ordinary error.
  Refusal(Error reason, Cap reached = Cap::None) : error(std::move(reason)), cap(reached) {}

  Error error;
  Cap cap;
};

/// The result of work that a cap may refuse.
template <class T = void>
using Capped = tl::expected<T, Refusal>;

inline tl::unexpected<Refusal> at_cap(Refusal::Cap cap, std::string message,
                                      std::string hint = "Try again shortly.") {
  return tl::make_unexpected(
      Refusal({ErrorCode::SessionBusy, std::move(message), std::move(hint)}, cap));
}

}  // namespace hutch::registry
