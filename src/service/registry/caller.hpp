#pragma once

#include "hutch/host.hpp"
#include "service/registry/tenant.hpp"

namespace hutch::registry {

/// Who a request comes from.
struct Caller {
  std::shared_ptr<const Tenant> tenant;  ///< Whose names it uses.
  std::string token_hash;     ///< Of the tenant's token: the one shown, or the one that issued it.
  std::string session_token;  ///< Empty unless it was let in by a token for one session.

  [[nodiscard]] bool is_operator() const { return tenant->is_operator() && session_token.empty(); }
};

/// Every tenant and token that a server knows. It never changes, so it needs no lock.
class Directory {
 public:
  /// The operator has to be among them. It fails if two tokens are the same.
  static Result<std::shared_ptr<const Directory>> of(std::vector<Tenant> tenants);

  [[nodiscard]] const Tenants& tenants() const { return tenants_; }

  /// Null if there is none of that name.
  [[nodiscard]] std::shared_ptr<const Tenant> find(std::string_view name) const;

  /// Who holds `token`. `id` is the session that the request is for, as the holder knows it.
  [[nodiscard]] std::optional<Caller> identify(const Host& host, const std::string& token,
                                               const std::string& id) const;

  /// Whether the caller's token is still good. `session` is the stored ID.
  [[nodiscard]] bool still_admits(const Host& host, const Caller& caller,
                                  const std::string& session) const;

 private:
  Tenants tenants_;
  std::map<std::string, std::shared_ptr<const Tenant>> by_token_hash_;
};

}  // namespace hutch::registry
