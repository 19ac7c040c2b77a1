#pragma once

#include <string>
#include <string_view>

#include <tl/expected.hpp>

namespace hutch {

/// Why hutch itself failed. How a command ended is an `Outcome`, never an error.
enum class ErrorCode {
  InvalidArgument,
  InvalidPolicy,
  PolicyConflict,
  SessionNotFound,
  SessionExists,
  SessionBusy,
  SessionDamaged,
  HostNotReady,
  SandboxFailed,
  NotFound,
  PermissionDenied,
  NoSpace,
  TooLarge,
  InvalidArchive,
  SystemError,
};

/// The stable name of a code, such as "policy_conflict".
std::string_view to_string(ErrorCode code);

struct Error {
  ErrorCode code = ErrorCode::SystemError;
  std::string message;   ///< What failed, on what, and why.
  std::string hint;      ///< The remedy, where one is known.
  int system_error = 0;  ///< The errno behind it, if any.
};

template <class T = void>
using Result = tl::expected<T, Error>;

}  // namespace hutch
