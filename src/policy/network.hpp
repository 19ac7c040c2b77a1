#pragma once

#include "hutch/policy.hpp"
#include "policy/document.hpp"

namespace hutch::policy {

using Rules = std::vector<NetworkRule>;

Result<Rules> read_rules(const Value& list);
std::string write_rules(const Rules& rules);
Result<> check_rule(const NetworkRule& rule);

/// Whether each rule of `after` lies within one of `before`. Both must be valid. `TooLarge` if
/// deciding would take more than a fixed amount of work.
Result<bool> rules_narrow(const Rules& before, const Rules& after);

/// A rule's `host`, which may start with "*.", in the form that requests are compared with.
std::optional<std::string> normalise_host_pattern(std::string_view pattern);

/// `host` and `path` are normalised.
bool matches_destination(const NetworkRule& rule, std::string_view host, std::uint16_t port);
bool matches_request(const NetworkRule& rule, std::string_view method,
                     const std::optional<std::string>& path);

/// Whether the proxy has to read requests to apply the rule.
bool needs_inspection(const NetworkRule& rule);

}  // namespace hutch::policy
