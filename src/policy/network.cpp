#include "policy/network.hpp"

#include <algorithm>

#include "base/sys/text.hpp"
#include "policy/address.hpp"
#include "policy/environment.hpp"
#include "policy/glob.hpp"

namespace hutch::policy {
namespace {

Result<> read_text(const Value& table, std::string_view key, std::string& text) {
  if (const Value* value = table.find(key)) text = TRY(value->as_text());
  return {};
}

Result<> read_set(const Value& table, std::string_view key, std::set<std::string>& texts) {
  const Value* value = table.find(key);
  if (value == nullptr) return {};
  for (const std::string& text : TRY(value->as_texts())) texts.insert(text);
  if (texts.empty()) return value->complain("the list is empty", "Leave the key out to allow any.");
  return {};
}

Result<NetworkRule> read_rule(const Value& table) {
  TRY(table.expect_keys({"host", "ports", "methods", "paths", "private", "credential"}));
  NetworkRule rule;
  TRY(read_text(table, "host", rule.host));
  TRY(read_set(table, "methods", rule.methods));
  TRY(read_set(table, "paths", rule.paths));
  if (const Value* flag = table.find("private")) rule.is_private = TRY(flag->as_flag());
  if (const Value* ports = table.find("ports")) {
    TRY(ports->expect(Value::Type::List));
    rule.ports.clear();
    for (const Value& item : ports->items) {
      const auto port = sys::to_integer<std::uint16_t>(TRY(item.as_scalar()));
      if (!port) return item.complain(sys::quoted(item.text) + " is not a port");
      rule.ports.insert(*port);
    }
  }
  if (const Value* inner = table.find("credential")) {
    TRY(inner->expect_keys({"header", "prefix", "from_env", "from_file"}));
    Credential& credential = rule.credential.emplace();
    TRY(read_text(*inner, "header", credential.header));
    TRY(read_text(*inner, "prefix", credential.prefix));
    TRY(read_text(*inner, "from_env", credential.from_env));
    TRY(read_text(*inner, "from_file", credential.from_file));
  }
  const Result<> valid = check_rule(rule);
  if (!valid) return Value{.line = table.line}.complain(valid.error().message, valid.error().hint);
  return rule;
}

bool is_token(std::string_view text) {
  return !text.empty() && sys::lower(text).find_first_not_of(
                              "abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
}

bool allows_method(const NetworkRule& rule, std::string_view method) {
  return rule.methods.empty() || std::ranges::any_of(rule.methods, [&](const std::string& allowed) {
           return sys::lower(allowed) == sys::lower(method);
         });
}

bool allows_path(const NetworkRule& rule, std::string_view path) {
  return rule.paths.empty() || std::ranges::any_of(rule.paths, [&](const std::string& pattern) {
           return glob_matches(normalise_path(pattern).value_or(""), path);
         });
}

}  // namespace

Result<Rules> read_rules(const Value& list) {
  if (list.type == Value::Type::Table) return list.complain("a rule starts with [[network.allow]]");
  TRY(list.expect(Value::Type::List));
  Rules rules;
  for (const Value& item : list.items) rules.push_back(TRY(read_rule(item)));
  return rules;
}

std::string write_rules(const Rules& rules) {
  std::string toml;
  for (const NetworkRule& rule : rules) {
    std::vector<std::string> ports;
    for (const std::uint16_t port : rule.ports) ports.push_back(std::to_string(port));
    toml += "\n[[network.allow]]\nhost = " + toml_string(rule.host) + "\nports = [" +
            sys::join(ports, ", ") + "]\n";
    if (!rule.methods.empty()) toml += "methods = " + toml_list(rule.methods) + "\n";
    if (!rule.paths.empty()) toml += "paths = " + toml_list(rule.paths) + "\n";
    if (rule.is_private) toml += "private = true\n";
    if (const auto& credential = rule.credential) {
      toml += "credential = { header = " + toml_string(credential->header) +
              ", prefix = " + toml_string(credential->prefix) +
              (credential->from_env.empty() ? ", from_file = " : ", from_env = ") +
              toml_string(credential->from_env + credential->from_file) + " }\n";
    }
  }
  return toml;
}

Result<> check_rule(const NetworkRule& rule) {
  const auto refuse = [](const std::string& problem, std::string hint = {}) {
    return sys::fail(ErrorCode::InvalidPolicy, "network.allow: " + problem, std::move(hint));
  };
  if (!normalise_host_pattern(rule.host)) {
    return refuse(sys::quoted(rule.host) + " is not a host",
                  "Write api.example.com, *.example.com or an address, with no scheme or port.");
  }
  if (rule.ports.empty() || rule.ports.contains(0)) return refuse("ports must be from 1 to 65535");
  for (const std::string& method : rule.methods) {
    if (!is_token(method)) return refuse(sys::quoted(method) + " is not an HTTP method");
  }
  for (const std::string& path : rule.paths) {
    if (!normalise_path(path) || path.find('?') != std::string::npos || !is_plain_text(path)) {
      return refuse(sys::quoted(path) + " is not a path",
                    "Write a path such as /v1/*, with no query.");
    }
  }
  if (!rule.credential) return {};
  const Credential& credential = *rule.credential;
  constexpr std::array kFraming{"host", "content-length", "transfer-encoding", "connection"};
  if (!is_token(credential.header) || sys::contains(kFraming, sys::lower(credential.header))) {
    return refuse(sys::quoted(credential.header) + " cannot be a credential's header");
  }
  if (sys::printable(credential.prefix) != credential.prefix) {
    return refuse("a credential's prefix cannot have control characters");
  }
  if (credential.from_env.empty() == credential.from_file.empty()) {
    return refuse("a credential needs either from_env or from_file");
  }
  if (!is_plain_text(credential.from_env + credential.from_file) ||
      !(credential.from_file.empty() || credential.from_file.starts_with('/'))) {
    return refuse(sys::quoted(credential.from_file) + " is not an absolute path");
  }
  return {};
}

std::optional<std::string> normalise_host_pattern(std::string_view pattern) {
  if (!pattern.starts_with("*.")) return normalise_host(pattern);
  const std::optional<std::string> domain = normalise_host(pattern.substr(2));
  if (!domain || Address::parse(*domain)) return std::nullopt;
  return "*." + *domain;
}

bool matches_destination(const NetworkRule& rule, std::string_view host, std::uint16_t port) {
  if (!rule.ports.contains(port)) return false;
  const std::optional<std::string> pattern = normalise_host_pattern(rule.host);
  return pattern && glob_matches(*pattern, host) &&
         !(pattern->starts_with('*') && Address::parse(host));
}

bool matches_request(const NetworkRule& rule, std::string_view method,
                     const std::optional<std::string>& path) {
  return allows_method(rule, method) && (path ? allows_path(rule, *path) : rule.paths.empty());
}

bool needs_inspection(const NetworkRule& rule) {
  return !rule.methods.empty() || !rule.paths.empty() || rule.credential;
}

}  // namespace hutch::policy
