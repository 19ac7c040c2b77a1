#include "base/sys/error.hpp"

#include <cstring>

namespace hutch {

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument: return "invalid_argument";
    case ErrorCode::InvalidPolicy: return "invalid_policy";
    case ErrorCode::PolicyConflict: return "policy_conflict";
    case ErrorCode::SessionNotFound: return "session_not_found";
    case ErrorCode::SessionExists: return "session_exists";
    case ErrorCode::SessionBusy: return "session_busy";
    case ErrorCode::SessionDamaged: return "session_damaged";
    case ErrorCode::HostNotReady: return "host_not_ready";
    case ErrorCode::SandboxFailed: return "sandbox_failed";
    case ErrorCode::NotFound: return "not_found";
    case ErrorCode::PermissionDenied: return "permission_denied";
    case ErrorCode::NoSpace: return "no_space";
    case ErrorCode::TooLarge: return "too_large";
    case ErrorCode::InvalidArchive: return "invalid_archive";
    case ErrorCode::SystemError: break;
  }
  return "system_error";
}

namespace sys {
namespace {

ErrorCode code_for(int number) {
  switch (number) {
    case ENOENT: return ErrorCode::NotFound;
    case EACCES:
    case EPERM:
    case EROFS: return ErrorCode::PermissionDenied;
    case ENOSPC:
    case EDQUOT: return ErrorCode::NoSpace;
    case EFBIG:
    case E2BIG: return ErrorCode::TooLarge;
    default: return ErrorCode::SystemError;
  }
}

}  // namespace

Failure fail(ErrorCode code, std::string message, std::string hint) {
  return Failure(Error{code, std::move(message), std::move(hint)});
}

Failure fail_errno(std::string_view operation, std::string_view subject, int number) {
  std::string message = "cannot ";
  message += operation;
  if (!subject.empty()) message.append(" ").append(subject);
  const char* reason = strerrordesc_np(number);
  message.append(": ").append(reason != nullptr ? reason : "unknown error");
  return Failure(Error{code_for(number), std::move(message), {}, number});
}

Result<> check(long returned, std::string_view operation, std::string_view subject) {
  if (returned < 0) return fail_errno(operation, subject);
  return {};
}

}  // namespace sys
}  // namespace hutch
