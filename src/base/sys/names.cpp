#include "hutch/command.hpp"

namespace hutch {

std::string_view to_string(Outcome outcome) {
  switch (outcome) {
    case Outcome::Exited: return "exited";
    case Outcome::Signaled: return "signaled";
    case Outcome::Timeout: return "timeout";
    case Outcome::OutOfMemory: return "out_of_memory";
    case Outcome::SyscallDenied: return "syscall_denied";
    case Outcome::Refused: return "refused";
    case Outcome::Cancelled: return "cancelled";
  }
  return "unknown";
}

std::string_view to_string(Layer layer) {
  switch (layer) {
    case Layer::Command: return "command";
    case Layer::Environment: return "environment";
    case Layer::Filesystem: return "filesystem";
    case Layer::Network: return "network";
    case Layer::Syscall: return "syscall";
    case Layer::Limit: return "limit";
  }
  return "unknown";
}

std::string_view to_string(Change::Kind kind) {
  switch (kind) {
    case Change::Kind::Created: return "created";
    case Change::Kind::Modified: return "modified";
    case Change::Kind::Deleted: return "deleted";
  }
  return "unknown";
}

}  // namespace hutch
