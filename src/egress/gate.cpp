#include "egress/gate.hpp"

#include <sys/socket.h>

#include <set>

#include "base/sys/text.hpp"

namespace hutch::egress {
namespace {

sys::Failure refusal(const std::string& reason, const std::set<std::string>& allowed) {
  constexpr std::size_t kLongest = 400;
  return sys::fail(ErrorCode::PermissionDenied,
                   reason + " Allowed: " +
                       (allowed.empty() ? "none" : sys::join(allowed, "; ").substr(0, kLongest)) +
                       ".");
}

}  // namespace

Result<Permit> decide(const policy::Rules& rules, const Wish& wish) {
  std::optional<Permit> permit;
  std::set<std::string> hosts;
  std::set<std::string> requests;
  for (const NetworkRule& rule : rules) {
    if (!policy::matches_destination(rule, wish.destination.host, wish.destination.port)) {
      for (const std::uint16_t port : rule.ports)
        hosts.insert(rule.host + ":" + std::to_string(port));
      continue;
    }
    if (!wish.method.empty() && !(policy::matches_request(rule, wish.method, wish.path) &&
                                  policy::matches_request(rule, wish.method, wish.literal_path))) {
      requests.emplace(sys::trim(sys::join(rule.methods, ",") + " " + sys::join(rule.paths, " ")));
      continue;
    }
    if (!permit) permit.emplace();
    permit->may_be_private |= rule.is_private;
    permit->is_inspected |= policy::needs_inspection(rule);
    permit->has_paths |= !rule.paths.empty();
    if (rule.credential && !permit->credential) {
      permit->credential = rule.credential;
      permit->credential_is_private = rule.is_private;
    }
  }
  if (!permit && requests.empty())
    return refusal("This host is not on the sandbox's allowlist.", hosts);
  if (!permit) return refusal("This method or path is not allowed for this host.", requests);
  // A credential goes to a private address only if its own rule says so.
  if (permit->credential && !wish.method.empty())
    permit->may_be_private = permit->credential_is_private;
  return *permit;
}

void Gate::set_rules(policy::Rules rules) {
  const std::scoped_lock lock(mutex_);
  rules_ = std::move(rules);
  for (const Transfer& transfer : transfers_) enforce(transfer);
}

Result<Permit> Gate::decide(const Wish& wish) {
  const std::scoped_lock lock(mutex_);
  return egress::decide(rules_, wish);
}

Gate::Pass Gate::admit(const Wish& wish, const Permit& permit, std::vector<int> sockets) {
  const std::scoped_lock lock(mutex_);
  transfers_.push_front({wish, permit, std::move(sockets)});
  enforce(transfers_.front());
  return {*this, transfers_.begin()};
}

void Gate::enforce(const Transfer& transfer) const {
  const Result<Permit> now = egress::decide(rules_, transfer.wish);
  const Permit& then = transfer.permit;
  if (now && now->may_be_private == then.may_be_private && now->credential == then.credential &&
      !(transfer.wish.method.empty() && now->is_inspected)) {
    return;
  }
  for (const int socket : transfer.sockets) shutdown(socket, SHUT_RDWR);
}

Gate::Pass::~Pass() {
  const std::scoped_lock lock(gate_.mutex_);
  gate_.transfers_.erase(transfer_);
}

}  // namespace hutch::egress
