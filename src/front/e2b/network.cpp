// A client's wishes for a sandbox's network. They can only take rules away from its policy.

#include "policy/network.hpp"

#include "base/sys/text.hpp"
#include "front/e2b/handlers.hpp"

namespace hutch::e2b {
namespace {

using Hosts = std::vector<std::string>;

constexpr const char* kAllTraffic = "0.0.0.0/0";
constexpr std::size_t kMostHosts = 1000;

/// The only hosts that the client wants reached, or nothing if it has not denied all others.
std::optional<Hosts> only_hosts(const Record& record) {
  Hosts allowed = record.network.value("allowOut", Hosts());
  const bool denies_all = record.internet == false ||
                          sys::contains(record.network.value("denyOut", Hosts()), kAllTraffic);
  if (!denies_all || sys::contains(allowed, kAllTraffic)) return std::nullopt;
  for (std::string& host : allowed)
    host = sys::lower(host.ends_with("/32") ? host.substr(0, host.size() - 3) : host);
  return allowed;
}

/// Either may be a name or a pattern such as "*.example.com".
bool covers(const std::string& wide, const std::string& narrow) {
  return wide == narrow || (wide.starts_with("*.") && narrow.ends_with(wide.substr(1)));
}

bool any_covers(const Hosts& hosts, const std::string& narrow) {
  return std::ranges::any_of(hosts, [&](const std::string& wide) { return covers(wide, narrow); });
}

std::vector<NetworkRule> rules_within(const Json& rules, const Hosts& hosts) {
  std::vector<NetworkRule> kept;
  for (const Json& described : rules) {
    NetworkRule rule{.host = json::text(described, "host")};
    rule.ports = described.value("ports", rule.ports);
    rule.methods = described.value("methods", rule.methods);
    rule.paths = described.value("paths", rule.paths);
    rule.is_private = described.value("private", false);
    if (any_covers(hosts, rule.host)) {
      kept.push_back(rule);
      continue;
    }
    for (const std::string& host : hosts) {
      if (covers(rule.host, host)) kept.emplace_back(rule).host = host;
    }
  }
  return kept;
}

}  // namespace

Handled<> narrow_network(const Call& call, const Record& record, const Json& described) {
  const Json& rules = json::member(json::member(described["policy"], "network"), "allow");
  if (rules.empty()) return {};
  const std::optional<Hosts> hosts = only_hosts(record);
  if (!hosts && record.network.contains("denyOut")) {
    return unsupported("a 'denyOut' of only some addresses",
                       "Deny 0.0.0.0/0, and name the hosts to keep in 'allowOut'.");
  }
  if (!hosts) return {};
  if (hosts->size() > kMostHosts)
    return sys::fail(ErrorCode::InvalidArgument, "'allowOut' has more than 1,000 entries");
  const std::vector<NetworkRule> kept = rules_within(rules, *hosts);
  const std::string toml = kept.empty() ? "network.allow = []" : policy::write_rules(kept);
  TRY(call.perform("tighten", {{"policy", toml}}));
  return {};
}

Handled<> update_network(const Call& call) {
  TRY(call.open());
  Json body =
      TRY(call.body({{"allowOut", Texts}, {"denyOut", Texts}, {"allow_internet_access", Flag}}));
  std::optional<bool> internet;
  if (body.contains("allow_internet_access")) internet = body["allow_internet_access"];
  body.erase("allow_internet_access");
  TRY(call.update([&](Record& record) -> Handled<> {
    const std::optional<Hosts> before = only_hosts(record);
    record.network = body;
    record.internet = internet;
    const std::optional<Hosts> after = only_hosts(record);
    const auto was_allowed = [&](const std::string& host) { return any_covers(*before, host); };
    if (before && !(after && std::ranges::all_of(*after, was_allowed)))
      return unsupported("widening a sandbox's network", "Make a new sandbox.");
    return narrow_network(call, record, TRY(call.perform("describe")));
  }));
  return call.reply_nothing();
}

}  // namespace hutch::e2b
