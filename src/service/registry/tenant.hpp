#pragma once

#include <map>
#include <memory>

#include "hutch/policy.hpp"

namespace hutch::registry {

/// One of the tokens that a tenant signs in with.
struct TenantToken {
  std::string hash;
  std::optional<std::int64_t> expires;  ///< Seconds since 1970.

  [[nodiscard]] bool has_expired() const;
};

/// What all of a tenant's sessions may use together.
struct Totals {
  std::optional<std::uint64_t> sessions;
  std::optional<std::uint64_t> commands;
  std::optional<std::uint64_t> memory;  ///< The sum of the running sandboxes' limits.
  std::optional<std::uint64_t> disk;
};

/// A client of the server that has sessions and templates of its own. They are stored in the
/// server's home, as NAME@TENANT. The operator is the tenant with no name, and sees the stored
/// names.
struct Tenant {
  std::string name;
  std::vector<TenantToken> tokens;
  Policy ceiling;
  std::set<std::string> images;  ///< The operator's images that it may use. "*" matches any text.
  Totals totals;

  [[nodiscard]] bool is_operator() const { return name.empty(); }

  /// What follows each of its own names in the store.
  [[nodiscard]] std::string suffix() const { return is_operator() ? "" : "@" + name; }
  [[nodiscard]] Result<std::string> stored_id(const std::string& id) const;
  [[nodiscard]] std::string shown(const std::string& stored) const;
  [[nodiscard]] bool owns(const std::string& stored) const { return stored.ends_with(suffix()); }
  [[nodiscard]] bool may_use_image(const std::string& stored) const;
};

/// By name. A reload makes a new one, so those who hold the old one need no lock.
using Tenants = std::map<std::string, std::shared_ptr<const Tenant>, std::less<>>;

/// The name of the tenant that a stored name ends with, or nothing for the operator.
std::string_view tenant_in(std::string_view stored);

}  // namespace hutch::registry
