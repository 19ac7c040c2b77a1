#include "front/rest/problem.hpp"

#include <array>

#include "base/sys/text.hpp"
#include "service/registry/descriptors.hpp"

namespace hutch::rest {
namespace {

int status_of(const Error& error) {
  switch (error.code) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::InvalidPolicy:
    case ErrorCode::InvalidArchive: return 400;
    case ErrorCode::PermissionDenied: return 403;
    case ErrorCode::NotFound:
    case ErrorCode::SessionNotFound: return 404;
    case ErrorCode::PolicyConflict:
    case ErrorCode::SessionExists:
    case ErrorCode::SessionBusy: return 409;
    case ErrorCode::TooLarge: return 413;
    case ErrorCode::NoSpace: return 507;
    case ErrorCode::HostNotReady: return 503;
    case ErrorCode::SessionDamaged:
    case ErrorCode::SandboxFailed:
    case ErrorCode::SystemError: break;
  }
  if (error.system_error == ETIMEDOUT) return 408;
  const bool bad_path = sys::contains(
      std::array{EISDIR, ENOTDIR, ELOOP, ENAMETOOLONG, EBUSY, ENOTEMPTY, EEXIST, EXDEV},
      error.system_error);
  return bad_path ? 409 : 500;
}

/// Not every failure for want of a descriptor says so. The kernel silently drops those that it
/// cannot pass over a socket, for example.
bool is_caused_by_shortage(int status, const Error& error) {
  constexpr std::size_t kFewDescriptors = 32;
  if (status == 503) return false;
  return registry::is_descriptor_shortage(error) ||
         (status == 500 && registry::free_descriptors() < kFewDescriptors);
}

}  // namespace

Problem::Problem(Error reason) : status(status_of(reason)), error(std::move(reason)) {
  if (!is_caused_by_shortage(status, error)) return;
  status = 503;
  const std::string detail = error.message;
  error = registry::descriptor_shortage();
  error.message += ": " + detail;
}

Problem::Problem(registry::Refusal refusal) : Problem(std::move(refusal.error)) {
  using Cap = registry::Refusal::Cap;
  if (refusal.cap != Cap::None) status = refusal.cap == Cap::Server ? 503 : 429;
}

}  // namespace hutch::rest
