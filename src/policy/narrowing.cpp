// Deciding whether one list of network rules allows no more than another.

#include <algorithm>

#include "base/sys/text.hpp"
#include "policy/address.hpp"
#include "policy/glob.hpp"
#include "policy/network.hpp"

namespace hutch::policy {
namespace {

/// A rule with its parts normalised once, since it may be compared with a thousand others.
struct NormalRule {
  explicit NormalRule(const NetworkRule& stated)
      : rule(&stated),
        host(normalise_host_pattern(stated.host).value_or("")),
        is_address(Address::parse(host).has_value()) {
    for (const std::string& method : stated.methods) methods.insert(sys::lower(method));
    for (const std::string& path : stated.paths) paths.push_back(normalise_path(path).value_or(""));
  }

  const NetworkRule* rule;
  std::string host;
  bool is_address;
  std::set<std::string> methods;
  std::vector<std::string> paths;
};

/// One of the rules that are in force.
class OuterRule {
 public:
  explicit OuterRule(const NetworkRule& rule) : own_(rule) {
    for (const std::string& path : own_.paths) paths_.add(path);
  }

  [[nodiscard]] bool covers(const NormalRule& inner, std::uint64_t& work) const {
    const NetworkRule& rule = *own_.rule;
    const auto has_each = [&](const auto& own, const auto& wanted) {
      return !wanted.empty() && std::ranges::all_of(wanted, [&](const auto& item) {
        work += sizeof item;
        return own.contains(item);
      });
    };
    return covers_host(inner) && (rule.is_private || !inner.rule->is_private) &&
           (!inner.rule->credential || inner.rule->credential == rule.credential) &&
           has_each(rule.ports, inner.rule->ports) &&
           (own_.methods.empty() || has_each(own_.methods, inner.methods)) &&
           covers_paths(inner, work);
  }

 private:
  [[nodiscard]] bool covers_host(const NormalRule& inner) const {
    if (!own_.host.starts_with('*')) return own_.host == inner.host;
    return !inner.is_address && inner.host.ends_with(std::string_view(own_.host).substr(1));
  }

  [[nodiscard]] bool covers_paths(const NormalRule& inner, std::uint64_t& work) const {
    if (paths_.empty()) return true;
    return !inner.paths.empty() && std::ranges::all_of(inner.paths, [&](const std::string& path) {
      return work <= GlobSet::kMaxWork && paths_.matches(path, work);
    });
  }

  NormalRule own_;
  GlobSet paths_;
};

}  // namespace

Result<bool> rules_narrow(const Rules& before, const Rules& after) {
  const std::vector<OuterRule> outers(before.begin(), before.end());
  std::uint64_t work = 0;
  // Rules usually keep their order, so each search starts at the last rule that matched.
  std::size_t place = 0;
  for (const NetworkRule& rule : after) {
    const NormalRule inner(rule);
    for (std::size_t tried = 0;; ++tried, place = (place + 1) % outers.size()) {
      if (tried == outers.size()) return false;
      if (outers[place].covers(inner, work)) break;
      if (work <= GlobSet::kMaxWork) continue;
      return sys::fail(ErrorCode::TooLarge,
                       "network.allow has too many similar patterns to compare with the session's",
                       "Keep the session's rules in their order, and repeat each path exactly or "
                       "leave it out.");
    }
  }
  return true;
}

}  // namespace hutch::policy
