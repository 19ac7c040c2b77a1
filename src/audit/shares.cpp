#include "audit/shares.hpp"

namespace hutch::audit {
namespace {

struct KindOf {
  Kind operator()(const SessionEvent&) const { return Kind::Session; }
  Kind operator()(const PolicySet&) const { return Kind::Session; }
  Kind operator()(const CommandStarted&) const { return Kind::Commands; }
  Kind operator()(const CommandEnded& event) const {
    return event.blocked.empty() ? Kind::Commands : Kind::Blocked;
  }
  Kind operator()(const ApplicationDenial&) const { return Kind::Blocked; }
  Kind operator()(const FileTransfer&) const { return Kind::Files; }
  Kind operator()(const NetworkRequest& event) const {
    return event.denial.empty() ? Kind::Requests : Kind::Refused;
  }
};

}  // namespace

const Share& share_of(const Event& event) {
  return kShares[static_cast<std::size_t>(std::visit(KindOf(), event))];
}

std::uint64_t main_capacity(std::uint64_t limit) {
  std::uint64_t parts = 0;
  for (const Share& share : kShares) parts += share.main_parts;
  return limit / kParts * parts;
}

}  // namespace hutch::audit
